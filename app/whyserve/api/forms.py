"""Read a multipart form, and put its files where a reader can open them."""

from __future__ import annotations

import asyncio
import re
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from python_multipart.exceptions import FormParserError
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from whyserve.api.bodies import limited_stream, parse_json
from whyserve.api.runtime import runtime_of
from whyserve.core.errors import InvalidInput, TooLarge
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.readers import Dialect
from whyserve.storage.files import storing

MULTIPART = "multipart/form-data"

_OF_ONE_COLUMN = ("id_column", "group_by", "target")
_JSON_FIELDS = ("options", "groups", "reasons")


class Form:
    """Each field is taken once, so that what is left over can be refused."""

    def __init__(self, parts: FormData, folder: Path, max_json_bytes: int) -> None:
        # Swagger UI sends the fields that were left blank.
        self._parts = {name: parts.getlist(name) for name in parts if parts[name] != ""}
        self._folder = folder
        self._max_json_bytes = max_json_bytes

    async def file(self, name: str) -> Path | None:
        if (part := self._parts.pop(name, [None])[-1]) is None:
            return None
        if not isinstance(part, UploadFile):
            raise InvalidInput.at([name], f"send this as a file; in curl, -F {name}=@FILE")
        # Only the ending decides how it is read. The rest is kept for error messages.
        given = re.split(r"[/\\]", part.filename or "")[-1]
        path = self._folder / name / (re.sub(r"[^\w.-]", "_", given)[-60:].strip(".") or name)
        with storing("The upload"):
            path.parent.mkdir()
            with path.open("wb") as copy:
                await asyncio.to_thread(shutil.copyfileobj, part.file, copy)
        return path

    async def contents(self, name: str) -> list[bytes]:
        """Of every file under this name. Together they may be as large as a JSON body."""
        parts = self._parts.pop(name, [])
        if len(files := [part for part in parts if isinstance(part, UploadFile)]) < len(parts):
            raise InvalidInput.at([name], f"send this as a file; in curl, -F {name}=@FILE")
        if sum(file.size or 0 for file in files) > self._max_json_bytes:
            raise TooLarge(
                f"These files are limited to {self._max_json_bytes // 2**20} MB together."
            )
        return [await file.read() for file in files]

    async def request_fields(self) -> dict[str, Any]:
        """The `request` field, with any of its own fields that the form has."""
        fields = await self.json("request")
        fields |= {name: given for name in _JSON_FIELDS if (given := await self.json(name))}
        texts = self.texts(*ExplainRequest.model_fields)
        if texts.get("by", "").startswith("{"):
            fields["by"] = parse_json(texts.pop("by").encode(errors="replace"), "by")
        return fields | texts

    def names(self, field: str) -> list[str]:
        """From a field that is repeated, or has commas or a JSON array."""
        texts = self._all_texts(field) if field in self._parts else []
        if len(texts) == 1 and texts[0].startswith("["):
            return list(parse_json(b'{"":%b}' % texts[0].encode(errors="replace"), field)[""])
        return [name.strip() for text in texts for name in text.split(",")]

    async def json(self, name: str) -> dict[str, Any]:
        part = self._parts.pop(name, ["{}"])[-1]
        if not isinstance(part, UploadFile):
            return parse_json(part.encode(errors="replace"), name)
        if (part.size or 0) > self._max_json_bytes:
            raise TooLarge(f"{name} is limited to {self._max_json_bytes // 2**20} MB.")
        return parse_json(await part.read(), name)

    def texts(self, *names: str) -> dict[str, str]:
        given = {name: self._all_texts(name) for name in names if name in self._parts}
        for name in _OF_ONE_COLUMN:
            if len(set(given.get(name, ()))) > 1:
                raise InvalidInput.at([name], "this names one column, so give it once")
        return {name: texts[-1] for name, texts in given.items()}

    def dialect(self) -> Dialect:
        """Takes every field that is left."""
        lists = {name: self._all_texts(name) for name in ("na", "text") if name in self._parts}
        return parse_body(Dialect, self.texts(*self._parts) | lists)

    def _all_texts(self, name: str) -> list[str]:
        parts = self._parts.pop(name)
        if not all(isinstance(part, str) for part in parts):
            raise InvalidInput.at([name[:100]], "no file is expected under this name")
        return list(map(str, parts))


def is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith(MULTIPART)


@asynccontextmanager
async def read_form(request: Request) -> AsyncIterator[Form]:
    """The form's files last until the block ends."""
    if not is_form(request):
        raise InvalidInput.at(["body"], f"send this as {MULTIPART}; in curl, with -F")
    runtime = runtime_of(request)
    max_json_bytes = runtime.settings.max_body_mb * 2**20
    stream: Any = limited_stream(request, runtime.settings.max_upload_mb, "--max-upload-mb")
    parser = MultiPartParser(
        request.headers, stream, max_files=8, max_fields=32, max_part_size=max_json_bytes
    )
    with storing("The upload"), runtime.registry.staging() as folder:
        try:
            parts = await parser.parse()
        except (MultiPartException, FormParserError) as error:
            raise InvalidInput.at(["body"], f"the form can't be read: {error}") from None
        try:
            yield Form(parts, folder, max_json_bytes)
        finally:
            await parts.close()
