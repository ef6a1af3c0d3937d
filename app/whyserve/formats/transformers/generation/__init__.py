"""A text-generation pipeline, which scores and writes answers to questions about sources."""
