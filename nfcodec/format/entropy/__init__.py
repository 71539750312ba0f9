"""Entropy coders: table rANS for corrections, and an adaptive binary coder for everything else. Spec: 5 and 8."""
