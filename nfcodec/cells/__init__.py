"""What both kinds of model know about cells: validity, and the zones that bound or fix their values."""
