"""Encoded columns that read several raw columns, and structure that was only probed."""
