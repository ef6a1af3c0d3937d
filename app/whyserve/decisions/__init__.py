"""The decision log. Nothing outside this package sees SQL."""
