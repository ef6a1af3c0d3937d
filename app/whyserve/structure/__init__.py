"""Trees, weights, links and encodings read from a model, and their verification."""
