"""The nfz command."""
