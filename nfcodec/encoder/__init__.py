"""From a Source to a checked file. Free to change, as long as what it writes follows the spec."""
