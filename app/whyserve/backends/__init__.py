"""Where results are cached, and where models run."""
