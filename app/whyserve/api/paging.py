"""Lists that come in pages, newest first."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import Query, Request
from pydantic import BaseModel, Field

Limit = Annotated[int, Query(ge=1, le=1_000)]
Before = Annotated[str | None, Query(description="Where an earlier page ended; see `page.next`.")]


class NextPage(BaseModel):
    next: str | None = Field(description="The path of the next page.")


def next_page(request: Request, before: str | None) -> dict[str, str | None]:
    query = urlencode({**request.query_params, "before": before})
    return {"next": before and f"{request.url.path}?{query}"}
