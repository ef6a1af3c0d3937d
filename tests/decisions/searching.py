"""Look for values in what is stored, also inside compressed files."""

import gzip
import io
import subprocess
import tarfile
import zipfile


def files_in(folder):
    """Another process reads them, since closing a log's file here would drop SQLite's locks."""
    packed = subprocess.run(["tar", "-c", "-C", folder, "."], capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def contents(files):
    """Each file's name and bytes, and those of whatever is packed in it."""
    for name, content in files.items():
        yield name, content
        if content.startswith(b"\x1f\x8b"):
            yield from contents({f"{name} (gzip)": gzip.decompress(content)})
        elif content.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                yield from contents({f"{name} {n}": archive.read(n) for n in archive.namelist()})
