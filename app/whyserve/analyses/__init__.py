"""What is built on explanations."""
