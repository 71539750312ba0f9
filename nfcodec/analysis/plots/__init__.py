"""The pictures of those measurements."""
