"""The user's own modules: told from libraries, stored with a model, and imported privately."""
