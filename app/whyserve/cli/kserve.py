"""`whyserve kserve`: `serve`, with the flags that KServe adds to an explainer container."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from whyserve.cli import flags
from whyserve.cli.messages import say, warn
from whyserve.cli.models import read_spec
from whyserve.core.errors import InvalidInput

PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}
PREDICTOR_WAIT_SECONDS = 120

_KSERVE_FLAGS = {"--model_name", "--predictor_host", "--http_port"}
_PREDICT_PATHS = {"v1": "/v1/models/{}:predict", "v2": "/v2/models/{}/infer"}


def with_command(arguments: list[str]) -> list[str]:
    """The arguments with the command `kserve` in front, if KServe has added its flags."""
    from_kserve = _KSERVE_FLAGS.intersection(word.partition("=")[0] for word in arguments)
    if from_kserve and (arguments[0] == "serve" or arguments[0].startswith("--")):
        return ["kserve", *arguments[arguments[0] == "serve" :]]
    return arguments


def explainer(
    context: typer.Context,
    model_name: Annotated[str, typer.Option("--model_name", help="The model to explain.")],
    predictor_host: Annotated[
        str | None, typer.Option("--predictor_host", help="Its predictor, as host[:port].")
    ] = None,
    predictor_protocol: Annotated[
        Literal["v1", "v2"], typer.Option("--predictor_protocol", help="The predictor's protocol.")
    ] = "v1",
    http_port: Annotated[int | None, typer.Option("--http_port", help="The port.")] = None,
    workers: Annotated[
        int, typer.Option(help="Processes that compute; 0 leaves it to `serve`.", min=0)
    ] = 0,
    data: Annotated[
        Path | None,
        typer.Option(help="Typical inputs, to register the predictor with.", metavar="FILE"),
    ] = None,
    target: flags.Target = None,
    spec: Annotated[
        Path | None, typer.Option(help="A JSON spec, to go with --data.", metavar="FILE")
    ] = None,
) -> None:
    """Serve as a KServe explainer. Any other flag goes to `serve`.

    With --data, the predictor is registered and explained. Without it, the registry's model is.
    """
    root: Any = context.find_root()
    serve = root.command.get_command(root, "serve")
    arguments = [*context.args, *(["--workers", str(workers)] if workers else [])]
    arguments += [] if http_port is None else ["--port", str(http_port)]
    with serve.make_context("serve", arguments, parent=root) as serving:
        folder = serving.params["registry"] or "models"
        if data is None:
            _require_registered(folder, model_name)
        else:
            fields = (read_spec(spec) if spec else {}) | ({"target": target} if target else {})
            if not fields.get("remote"):
                fields["remote"] = _predictor(predictor_host, predictor_protocol, model_name)
            _register_predictor(folder, model_name, data, fields)
        serve.invoke(serving)


def _require_registered(folder: str, model_name: str) -> None:
    from whyserve.registry import Registry

    if not Registry(folder).versions(model_name):
        raise InvalidInput(
            f"There is no model {model_name!r} in {folder}. Give the --registry that holds it, "
            "or --data with typical inputs to explain the predictor itself."
        )
    say(f"Explaining {model_name} as it is registered in {folder}. --predictor_host is not used.")


def _predictor(host: str | None, protocol: str, model_name: str) -> dict[str, str]:
    if host is None:
        raise InvalidInput("--data needs --predictor_host, or a spec with `remote`.")
    origin = host if "://" in host else f"http://{host}"
    return {"url": origin + _PREDICT_PATHS[protocol].format(model_name), "protocol": protocol}


def _register_predictor(folder: str, model_name: str, data: Path, spec: dict[str, Any]) -> None:
    """Register the predictor as a remote model. It starts when we do, so wait for it."""
    import tenacity

    from whyserve.cli.local import LocalRegistry
    from whyserve.formats.remote.transport import CallFailed

    def is_starting(error: BaseException) -> bool:
        if not isinstance(error, CallFailed):
            return False
        # A server may listen before it has so much as listed its models.
        return error.status == 404 or (error.passing and not error.about_content)

    def say_why(state: tenacity.RetryCallState) -> None:
        cause = state.outcome and state.outcome.exception()
        warn(f"Waiting for the predictor at {spec['remote']['url']}. {cause}")

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_starting),
        wait=tenacity.wait_fixed(1),
        stop=tenacity.stop_after_delay(PREDICTOR_WAIT_SECONDS),
        before_sleep=say_why,
        reraise=True,
    )
    register = LocalRegistry(folder).register
    version, warnings = retrying(register, model_name, None, data, spec, False, {})
    for warning in warnings:
        warn(warning)
    say(f"Registered the predictor as {model_name}, version {version}, in {folder}")
