"""Caches of computed rows."""
