"""Alembic runs this, inside the transaction that `database.migrate` holds."""

from alembic import context

context.configure(context.config.attributes["connection"], version_table="whyserve_migrations")
context.run_migrations()
