"""Connect to SQLite or PostgreSQL, and bring its tables up to date."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock

from whyserve.core.errors import Conflict, require

_MIGRATION_LOCK = 0x77687973  # any number that all of our processes agree on
_WAIT_SECONDS = 10
# So that a connection whose server has vanished fails, and doesn't hang.
_POSTGRES = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 15_000}


def open_engine(location: str | Path) -> sa.Engine:
    """`location` is a SQLite file, or a postgresql:// URL."""
    if isinstance(location, Path):
        location.parent.mkdir(parents=True, exist_ok=True)
        url = sa.URL.create("sqlite", database=str(location))
        engine = sa.create_engine(
            url, connect_args={"timeout": _WAIT_SECONDS}, hide_parameters=True
        )
        sa.event.listen(engine, "connect", _set_up_sqlite)
        with FileLock(f"{location}.lock"), engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver begins none for DDL
            _migrate(connection)
        return engine
    require("psycopg", "postgres")
    url = sa.make_url(location).set(drivername="postgresql+psycopg")
    settings = {name: value for name, value in _POSTGRES.items() if name not in url.query}
    engine = sa.create_engine(url, connect_args=settings, hide_parameters=True)
    with engine.begin() as connection:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        _migrate(connection)
    return engine


def scrub(engine: sa.Engine, table: sa.Table) -> bool:
    """Take deleted rows out of the database's own files. False if a reader is in the way."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if engine.name == "sqlite":
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
        connection.exec_driver_sql(f"VACUUM {table.name}")
        return True


def _set_up_sqlite(connection: Any, _: Any) -> None:
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA secure_delete = ON")


def _migrate(connection: sa.Connection) -> None:
    config = Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        detail = "A newer whyserve has changed the decision log's tables. Upgrade."
        raise Conflict(detail, code="newer_format") from error
