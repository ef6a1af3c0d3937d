"""What formats share to read a network as a graph of `gradients.graph` steps."""
