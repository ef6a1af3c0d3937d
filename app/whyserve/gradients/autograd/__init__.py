"""The autograd backend: torch's own backward pass, for networks of text and images."""
