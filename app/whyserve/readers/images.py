"""An image file, or a folder of them, as rows."""

from __future__ import annotations

from collections.abc import Iterator

from whyserve.core.heavy import pd
from whyserve.core.image_files import as_b64, image_paths
from whyserve.core.schema import IMAGE_NAME
from whyserve.readers.request import ReadRequest, unreadable

_AT_ONCE = 8


def read_images(request: ReadRequest) -> Iterator[pd.DataFrame]:
    """A row for each image. The column `file` has its name, for an id."""
    if not (request.schema and request.schema.is_image):
        raise unreadable("this model takes no images; give a data file")
    paths = image_paths(request.path)
    request.check_rows(len(paths))
    top = request.path if request.path.is_dir() else request.path.parent
    for start in range(0, len(paths), _AT_ONCE):
        some = paths[start : start + _AT_ONCE]
        columns = {
            IMAGE_NAME: [{"b64": as_b64(path)} for path in some],
            "file": [path.relative_to(top).as_posix() for path in some],
        }
        yield pd.DataFrame(columns, range(start + 1, start + 1 + len(some)), dtype=object)
