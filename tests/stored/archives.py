"""What releases stored, with the answers that they gave.

Never make an archive again: for a new release, add another beside it, with model ids of its own.

Each has a `registry`. The format 1 archives hold their jobs inside it. The format 2 archive holds
the jobs and the log of a server that was killed at work, once in `sqlite` and once in `postgres`.
`EXPECTED[FORMAT_2]` has, under each of those two names:

    records, listed     each record's whole result by its id; each key's listing
    retries, repeats    requests and jobs that had an Idempotency-Key, with their answers
    job_ids             by a name such as "finished anchors", "waiting upload" or "half done"
    endings, jobs, tables   by job id: the status, result and CSV that the release ended with
    listed_at_the_end   all the records once every job had ended
    markers             by a subject's id: texts that occur only in that subject's values
"""

import json
import shutil
import zipfile
from pathlib import Path

ARCHIVES = [Path(__file__).with_name(f"format-{name}.zip") for name in ("1", "1-wide", "2")]
FORMAT_1, FORMAT_1_WIDE, FORMAT_2 = ARCHIVES


def _read(archive, name):
    return json.loads(zipfile.Path(archive, name).read_bytes())


EXPECTED = {archive: _read(archive, "expected.json") for archive in ARCHIVES}
SURFACES = {archive: _read(archive, "surface.json") for archive in (FORMAT_1_WIDE, FORMAT_2)}


def unpack_format_2(folder, log="sqlite"):
    """The registry's folder, with its jobs and its log. PostgreSQL's dump is `log.sql` in it."""
    zipfile.ZipFile(FORMAT_2).extractall(folder)
    return shutil.copytree(folder / log, folder / "registry", dirs_exist_ok=True)
