"""The forms in which a function may take its images."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal

import numpy as np

from whyserve.core.image_files import file_of

# Stored names. `picture` is a Pillow image, and `plane` an array of shape (height, width, 1).
Form = Literal["picture", "array", "plane", "bytes", "str", "path"]
ARRAY_FORMS, FILE_FORMS = ("array", "plane"), ("bytes", "str", "path")


def form_of(given: Any) -> Form:
    if isinstance(given, np.ndarray):
        return "plane" if given.shape[2:] == (1,) else "array"
    if isinstance(given, bytes | str):
        return "bytes" if isinstance(given, bytes) else "str"
    return "path" if isinstance(given, Path) else "picture"


def applied(code: Callable[[Any], Any], form: Form, image: Any) -> Any:
    """What the owner's code gives for one Pillow image, in the form that it takes."""
    with in_form([image], form) as (handed,):
        return code(handed)


@contextmanager
def in_form(images: Sequence[Any], form: Form) -> Iterator[list[Any]]:
    """Pillow images in a form. A path is that of a file with no name, which no crash can leave."""
    with ExitStack() as stack:

        def path_of(image: Any) -> str:
            file = stack.enter_context(TemporaryFile())
            file.write(file_of(image))
            file.seek(0)
            return f"/dev/fd/{file.fileno()}"

        makers: dict[Form, Any] = {
            "picture": lambda image: image,
            "array": np.array,
            "plane": lambda image: np.array(image)[..., None],
            "bytes": file_of,
            "str": path_of,
            "path": lambda image: Path(path_of(image)),
        }
        yield [*map(makers[form], images)]
