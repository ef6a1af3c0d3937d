"""A PostgreSQL of the tests' own, from conda-forge."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.integration.environments import conda_environment
from tests.support.servers import Process, free_port

# Both programs refuse to run as root.
_NOT_AS_ROOT = ["setpriv", "--reuid=nobody", "--clear-groups", "--regid=nogroup"] * (
    not os.getuid()
)


class Postgres(Process):
    def __init__(self):
        programs, port = conda_environment("postgres", "postgresql"), free_port()
        self.folder, self.port, self.programs = Path(tempfile.mkdtemp()), port, programs
        if runner := _NOT_AS_ROOT:
            shutil.chown(self.folder, "nobody")
        data = ["-D", self.folder / "data"]
        setup = [programs / "initdb", *data, "-U", "whyserve", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*runner, *setup], check=True, capture_output=True, cwd=self.folder)
        where = ["-p", port, "-h", "127.0.0.1", "-k", self.folder]
        super().__init__([*runner, programs / "postgres", *data, *where], cwd=self.folder)
        self.url = f"postgresql://whyserve@127.0.0.1:{port}/postgres"

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True
        return False

    def signal_all(self, number):
        """Each of its processes leads a group of its own."""
        family = self.family()
        for member in family:
            with suppress(psutil.Error):
                member.send_signal(number)

    def __exit__(self, *failure):
        super().__exit__(*failure)
        shutil.rmtree(self.folder, ignore_errors=True)


class PgBouncer(Process):
    """In transaction mode, with one connection to the database that all its clients share."""

    def __init__(self, database):
        if not (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
            pytest.skip("pgbouncer is not installed")
        port = free_port()
        (settings := database.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={database.port} user=whyserve\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        super().__init__([*_NOT_AS_ROOT, program, settings], cwd=database.folder)
        self.url = f"postgresql://whyserve@127.0.0.1:{port}/postgres"

    is_ready = Postgres.is_ready
