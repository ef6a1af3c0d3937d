"""What the log needs of a database, and the migration of its tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.dialects import postgresql, sqlite

from whyserve.core.errors import Conflict

VALUES_PER_STATEMENT = 500


class Database(ABC):
    engine: sa.Engine  # for reading

    @abstractmethod
    def writing(self, *, alone: bool) -> AbstractContextManager[sa.Connection]:
        """A transaction. One that is `alone` overlaps no other, in any process."""

    @abstractmethod
    def scrub(self) -> bool:
        """Take deleted rows out of the database's files. False if that can't be done now."""

    def close(self) -> None:
        self.engine.dispose()


def migrate(connection: sa.Connection) -> None:
    config = Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        detail = "A newer whyserve has changed the decision log's tables. Upgrade."
        raise Conflict(detail, code="newer_format") from error


def inserting(connection: sa.Connection, table: sa.Table) -> Any:
    """An INSERT that can say what to do on a conflict, which both databases spell alike."""
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)


def in_pieces(values: Any) -> Iterator[list[Any]]:
    """The values of an iterable, in lists that are short enough for one statement."""
    values = iter(values)
    return iter(lambda: list(islice(values, VALUES_PER_STATEMENT)), [])
