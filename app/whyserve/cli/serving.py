"""`serve` and `worker`. A flag that is left out comes from its WHYSERVE_* variable."""

import json
import os
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyserve.core.imports import importing
from whyserve.workers.spawning import spawn_ahead

if TYPE_CHECKING:
    from whyserve.config.settings import Settings


def _flag(
    name: str, text: str, default: object = False, panel: str | None = None, opposite: str = ""
) -> Any:
    return typer.Option(
        f"--{name.replace('_', '-')}/{opposite}".rstrip("/"),
        help=text,
        envvar=f"WHYSERVE_{name.upper()}",
        show_default=default and str(default),  # type: ignore[arg-type]
        rich_help_panel=panel,
    )


def _access(name: str, text: str, opposite: str = "") -> Any:
    panel = "Access (keys: WHYSERVE_API_KEYS, WHYSERVE_ADMIN_KEYS, WHYSERVE_KEY_NAMES)"
    return _flag(name, text, panel=panel, opposite=opposite)


def _limit(name: str, text: str, default: object = False) -> Any:
    return _flag(name, text, default, "Limits")


Folder = Annotated[str | None, _flag("registry", "A folder, or s3://, gs://, az://.", "models")]
Workers = Annotated[int | None, _flag("workers", "Processes that compute.", "cores, at most 4")]
RedisUrl = Annotated[str | None, _flag("redis_url", "Cache in Redis, and run jobs on Celery.")]
DatabaseUrl = Annotated[
    str | None,
    _flag(
        "database_url",
        "The decision log: postgresql://… or sqlite:///FILE.",
        "a file in the registry",
    ),
]
Device = Annotated[str | None, _flag("device", "Where networks run: cpu, cuda or cuda:1.", "cpu")]
SharedCache = Annotated[
    bool, _access("shared_cache", "Let all keys use one cache.", opposite="--private-cache")
]
DataRoots = Annotated[
    str | None, _access("data_roots", "Folders or buckets that jobs may read and write.")
]
MaxModels = Annotated[int | None, _limit("max_models", "Models that a process keeps loaded.", 8)]
TableMb = Annotated[int | None, _limit("table_mb", "Prepared tables for each model.", 256)]


def serve(
    context: typer.Context,
    demo: Annotated[bool, _flag("demo", "Train and serve small demo models.")] = False,
    registry: Folder = None,
    host: Annotated[str | None, _flag("host", "The address to listen on.", "127.0.0.1")] = None,
    port: Annotated[int | None, _flag("port", "The port; 0 takes a free one.", 8000)] = None,
    workers: Workers = None,
    redis_url: RedisUrl = None,
    record: Annotated[bool, _flag("record", "Record decisions unless a request says not.")] = False,
    database_url: DatabaseUrl = None,
    no_auth: Annotated[bool, _access("no_auth", "Listen beyond loopback without keys.")] = False,
    allowed_hosts: Annotated[
        str | None, _access("allowed_hosts", "More Host names to answer without keys.")
    ] = None,
    shared_cache: SharedCache = False,
    trust_uploads: Annotated[
        bool, _access("trust_uploads", "Take uploads that run code, such as pickles.")
    ] = False,
    remote_hosts: Annotated[
        str | None, _access("remote_hosts", "Hosts that uploaded remote specs may name.")
    ] = None,
    data_roots: DataRoots = None,
    rate_limit: Annotated[
        str | None, _limit("rate_limit", "Requests for each key, such as 100/second.")
    ] = None,
    max_queue: Annotated[int | None, _limit("max_queue", "Calls that may wait.", 256)] = None,
    max_body_mb: Annotated[int | None, _limit("max_body_mb", "A JSON body.", 32)] = None,
    max_upload_mb: Annotated[int | None, _limit("max_upload_mb", "An upload.", 1024)] = None,
    max_jobs: Annotated[int | None, _limit("max_jobs", "Unfinished jobs.", 200)] = None,
    cache_mb: Annotated[int | None, _limit("cache_mb", "The cache, without Redis.", 128)] = None,
    max_models: MaxModels = None,
    table_mb: TableMb = None,
    device: Device = None,
) -> None:
    """Serve the API, the explorer and Swagger UI."""
    settings = _settings(context)
    spawn_ahead(settings.workers, "whyserve.service.finder")
    with importing():
        from whyserve.api.server import Server
        from whyserve.demo.requests import FIRST_REQUEST
        from whyserve.registry import Registry

    server = Server(settings)
    greeting = f"whyserve is ready.\n  Explorer:   {server.url}/\n  Swagger UI: {server.url}/docs"
    if settings.demo:
        from whyserve.demo.models import register_demo

        register_demo(Registry(settings.registry), typer.echo)
        greeting += (
            f"\n\nTry:\n  curl {server.url}/explain -H 'Content-Type: application/json' "
            f"-d '{json.dumps(FIRST_REQUEST)}'\n"
        )
    server.run_with(greeting)


def worker(
    context: typer.Context,
    registry: Folder = None,
    redis_url: RedisUrl = None,
    database_url: DatabaseUrl = None,
    shared_cache: SharedCache = False,
    data_roots: DataRoots = None,
    workers: Workers = None,
    max_models: MaxModels = None,
    table_mb: TableMb = None,
    device: Device = None,
    metrics_port: Annotated[
        int | None, _flag("metrics_port", "Serve /metrics, /healthz and /readyz on this port.")
    ] = None,
    host: Annotated[str | None, _flag("host", "The address of that port.", "127.0.0.1")] = None,
) -> None:
    """Run jobs for the servers that share this registry and Redis."""
    settings = _settings(context)
    with TemporaryDirectory(prefix="whyserve-metrics-") as folder:
        if settings.metrics_port:  # prometheus_client reads this as it is imported
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        with importing():
            from whyserve.jobs.worker import run_worker

        run_worker(settings)


def _settings(context: typer.Context) -> "Settings":
    from pydantic import ValidationError

    from whyserve.config.settings import Settings, WorkerSettings
    from whyserve.core.errors import InvalidInput, require
    from whyserve.telemetry import tracing

    try:
        settings = Settings(**{k: v for k, v in context.params.items() if v is not None})
    except ValidationError as error:
        raise InvalidInput.from_pydantic(error.errors(include_input=False)) from None
    if settings.data_roots:  # a job takes them to workers, which start in other folders
        from whyserve.storage.data import real_location

        settings.data_roots = list(map(real_location, settings.data_roots))
    if settings.device != "cpu":
        require("torch", "torch")
        from whyserve.formats.torch.device import check_device

        check_device(settings.device)
    if tracing.IS_ON:
        require("opentelemetry.exporter.otlp.proto.http", "traces")
    for name in WorkerSettings.model_fields:  # child processes read these for themselves
        os.environ[f"WHYSERVE_{name.upper()}"] = str(getattr(settings, name))
    return settings
