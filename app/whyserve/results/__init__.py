"""The kinds of result, and their shapes."""
