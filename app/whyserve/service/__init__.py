"""The engine with a cache, workers and the decision log around it."""
