"""A PostgreSQL of the tests' own, from conda-forge."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from tests.integration.environments import conda_environment
from tests.support.servers import Process, free_port


class Postgres(Process):
    def __init__(self):
        programs, port = conda_environment("postgres", "postgresql"), free_port()
        self.folder = Path(tempfile.mkdtemp())
        runner = []
        if os.getuid() == 0:  # it refuses to run as root
            shutil.chown(self.folder, "nobody")
            runner = ["setpriv", "--reuid=nobody", "--clear-groups", "--regid=nogroup"]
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
