"""The network that both kinds of model use. Spec: 4."""
