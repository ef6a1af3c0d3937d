"""The types that every other package shares. Nothing here knows of HTTP or storage."""
