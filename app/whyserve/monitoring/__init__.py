"""What is computed over the decision log."""
