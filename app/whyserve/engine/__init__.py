"""The one path from a request to its result: plan, cache keys, execute, assemble."""
