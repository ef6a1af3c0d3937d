"""The log's promise, on PostgreSQL and a real S3 server."""

import subprocess

from tests.decisions.searching import files_in
from tests.decisions.story import tell
from tests.integration.postgres import Postgres


def test_nothing_is_lost_and_nothing_erased_remains(s3, location, redis_server, tmp_path):
    def files():
        keys = [entry["path"] for page in s3.store.list() for entry in page]
        statistics = ["--command", "ANALYZE", "--command", "SELECT * FROM pg_stats"]
        return {
            **{key: bytes(s3.store.get(key).bytes()) for key in keys},
            **files_in(tmp_path / "local"),  # the servers' copies of the bucket's files
            "log": subprocess.check_output([database.programs / "pg_dump", database.url]),
            "stats": subprocess.check_output(
                [database.programs / "psql", *statistics, database.url]
            ),
        }

    with Postgres() as database:
        env = s3.variables(tmp_path / "local")
        tell(location, files, seed=2, redis=redis_server, database_url=database.url, env=env)
