"""POST /compare: the same rows by several methods, or under two versions."""
