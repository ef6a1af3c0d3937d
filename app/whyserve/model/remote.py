"""Where a remote model lives, and how to call it."""

import re
from collections.abc import Iterable
from typing import Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from whyserve.core.errors import Forbidden

TOKEN_PREFIX = "WHYSERVE_REMOTE_TOKEN_"

RowShape = Literal["columns", "arrays", "lists"]
MissingAs = Literal["null", "nan"]

_OF_TABLES = ("layout", "gaps", "input_name", "output_name")
_DEFAULT_PORTS = {"http": 80, "https": 443}
# So narrow that the allow-list and the HTTP client can't read different hosts from one URL.
_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?([/?][!-~]*)?", re.I | re.ASCII)
_SECRET_NAME = re.compile(r"token|key|secret|passw|auth|credential|^sig$|signature$|^code$", re.I)


class RemoteSpec(BaseModel):
    """Fields left at None are found out at registration, by trying them on the server."""

    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    url: str = Field(max_length=2000, description="The full predict URL.")
    protocol: Literal["v1", "v2", "mlflow", "openai"]
    model: str | None = Field(None, description="For openai: the server's name for the model.")
    chat: bool | None = Field(None, description="For openai: whether to apply its chat template.")
    revision: str | None = Field(None, description="Your name for what the URL serves now.")
    token_env: str | None = Field(
        None, description=f"The {TOKEN_PREFIX}* variable that holds the bearer token."
    )
    batch_size: int = Field(512, ge=1, le=100_000, description="The most rows in one call.")
    concurrency: int = Field(4, ge=1, le=32, description="Calls at once, from each worker.")
    timeout_s: float = Field(30, gt=0, le=600, description="The time that one call may take.")
    retries: int = Field(3, ge=0, le=10, description="Further tries after a passing failure.")
    layout: RowShape | None = Field(None, description="How rows are written in a call.")
    gaps: MissingAs | None = Field(None, description="How a missing value is written in a call.")
    input_name: str | None = Field(None, description="The input tensor, for v2 arrays.")
    output_name: str | None = Field(None, description="The output that holds the scores.")
    parameters: dict[str, JsonValue] = Field({}, description="Sent with every call.")

    @field_validator("url")
    @classmethod
    def _is_plain_url(cls, url: str) -> str:
        parts = urlsplit(url)
        names = [name for name, _ in parse_qsl(parts.query)]
        if "@" in parts.netloc or any(map(_SECRET_NAME.search, names)):
            raise ValueError(
                "the URL is stored and shown, so it can't hold credentials; put the token in a "
                f"{TOKEN_PREFIX}* variable and name that in token_env"
            )
        if not _URL.fullmatch(url) or parts.port == 0:
            raise ValueError("expected a full URL such as http://host:8080/v2/models/name/infer")
        return url

    @field_validator("token_env")
    @classmethod
    def _is_set_aside(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(TOKEN_PREFIX + r"\w+", name, re.ASCII):
            raise ValueError(f"expected the name of a variable that starts with {TOKEN_PREFIX}")
        return name

    @model_validator(mode="after")
    def _layout_fits_protocol(self) -> Self:
        if self.layout == "lists" and self.protocol != "v1":
            raise ValueError("the lists layout is for the v1 protocol; use columns or arrays")
        return self

    @model_validator(mode="after")
    def _fields_fit_openai(self) -> Self:
        is_openai = self.protocol == "openai"
        for name in _OF_TABLES if is_openai else ("model", "chat"):
            if getattr(self, name) is not None:
                raise ValueError(f"{name} is not for the {self.protocol} protocol")
        if is_openai and not self.model:
            raise ValueError("the openai protocol needs `model`, the server's name for the model")
        if is_openai and urlsplit(self.url).path.endswith("/chat/completions"):
            raise ValueError("a chat route can't score a given answer; use /v1/completions")
        if is_openai and "truncate_prompt_tokens" in self.parameters:
            raise ValueError("a prompt is never cut; leave truncate_prompt_tokens out")
        return self

    @property
    def address(self) -> str:
        """host:port, in lower case and with the scheme's port filled in."""
        parts = urlsplit(self.url.lower())
        host = parts.netloc.rpartition(":")[0] if parts.port else parts.netloc
        return f"{host}:{parts.port or _DEFAULT_PORTS[parts.scheme]}"


def check_allowed(spec: RemoteSpec, allowed_hosts: Iterable[str]) -> None:
    """Each entry is `host` (any port), `host:port`, or either with `*.` before a domain."""
    names = (spec.address, spec.address.rpartition(":")[0])
    for entry in (host.strip().lower() for host in allowed_hosts):
        if entry in names or (entry.startswith("*.") and any(n.endswith(entry[1:]) for n in names)):
            return
    raise Forbidden(
        f"{spec.address} is not a host that this server may call. The operator lists those "
        "with --remote-hosts (WHYSERVE_REMOTE_HOSTS).",
        code="remote_host_not_allowed",
    )
