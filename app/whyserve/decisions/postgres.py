"""The log in PostgreSQL. No state outlasts a transaction, so a pooler may stand between."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa

from whyserve.core.errors import Conflict, InvalidInput
from whyserve.decisions import tables
from whyserve.decisions.database import Database, migrate

_LOCK = 0x77687973  # any number that all of our processes agree on
_DEFAULTS = {
    # So that a connection whose server has vanished fails, and doesn't hang.
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "tcp_user_timeout": 15_000,
    "target_session_attrs": "read-write",  # of several hosts, the primary
}
_IMPERSONAL = (tables.identity, tables.tombstones, tables.monitors)
_PERSONAL = [table.name for table in tables.metadata.sorted_tables if table not in _IMPERSONAL]

# Statistics that an operator has added, which sample the values of expressions.
_HAS_OWN_STATISTICS = sa.text(
    "SELECT EXISTS (SELECT FROM pg_statistic_ext WHERE stxrelid = CAST(:table AS regclass)) "
    "OR EXISTS (SELECT FROM pg_index WHERE indrelid = CAST(:table AS regclass) "
    "AND indexprs IS NOT NULL)"
)


class Postgres(Database):
    def __init__(self, location: str) -> None:
        url, given = _parsed(location)
        settings = {name: value for name, value in _DEFAULTS.items() if name not in url.query}
        self.engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args=settings | given | {"prepare_threshold": None, "client_encoding": "utf8"},
            isolation_level="READ COMMITTED",  # a statement must see what came before its lock
            hide_parameters=True,
        )
        try:
            with self.writing(alone=True) as connection:
                _check_encoding(connection)
                migrate(connection)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def writing(self, *, alone: bool) -> Iterator[sa.Connection]:
        with self.engine.begin() as connection:
            shared = "" if alone else "_shared"
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock{shared}({_LOCK})")
            yield connection

    def scrub(self) -> bool:
        """VACUUM only warns of a table that the role may not vacuum, and skips it."""
        severities: list[str | None] = []

        def note(notice: psycopg.errors.Diagnostic) -> None:
            severities.append(notice.severity_nonlocalized)

        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            driver: Any = connection.connection.driver_connection
            driver.add_notice_handler(note)
            try:
                for table in _PERSONAL:
                    connection.exec_driver_sql(f"VACUUM (INDEX_CLEANUP ON) {table}")
            finally:
                driver.remove_notice_handler(note)
            if connection.scalar(_HAS_OWN_STATISTICS, {"table": tables.records.name}):
                connection.exec_driver_sql(f"ANALYZE {tables.records.name}")
        return "WARNING" not in severities


def _parsed(location: str) -> tuple[sa.URL, dict[str, Any]]:
    """SQLAlchemy can't read a list of hosts with ports, so libpq reads those."""
    try:
        return sa.make_url(location), {}
    except ValueError:
        try:
            return sa.URL.create("postgresql"), psycopg.conninfo.conninfo_to_dict(location)
        except psycopg.ProgrammingError:  # its message may quote the password
            raise InvalidInput("--database-url can't be read as a PostgreSQL address.") from None


def _check_encoding(connection: sa.Connection) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding not in ("UTF8", "SQL_ASCII"):  # the second stores any bytes
        raise Conflict(
            f"The decision log's database is in {encoding}, which can't hold every name. "
            "Use one that was created with ENCODING 'UTF8'.",
            code="database_not_utf8",
        )
