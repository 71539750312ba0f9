"""The network that both kinds of model use: description, stored weights and forward pass."""
