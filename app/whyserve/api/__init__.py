"""The HTTP way in: parse, call the service, reply."""
