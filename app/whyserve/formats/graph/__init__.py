"""Lower a network to the neutral graph of `core/network.py`."""
