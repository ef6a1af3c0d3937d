"""The steps that networks are made of. Only `native` needs torch."""
