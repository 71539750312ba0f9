"""What spec/FORMAT.md fixes. A change to a decoded bit needs a new format version."""
