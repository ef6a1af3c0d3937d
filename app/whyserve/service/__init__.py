"""The one path of a request: validate, pin the version, plan, read the cache, compute."""
