"""The `whyserve` command. Commands import what they need when they run, so help is instant."""

import os
import sys

import typer

from whyserve.cli import decisions, kserve, monitoring
from whyserve.cli.compare import compare
from whyserve.cli.explain import explain, verify
from whyserve.cli.flags import OneColumnEach
from whyserve.cli.messages import reporting_errors
from whyserve.cli.models import copy, models, register
from whyserve.cli.serving import serve, worker

app = typer.Typer(
    help="Explain deployed models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (serve, worker, register, models, copy, explain, compare, verify):
    app.command(cls=OneColumnEach)(reporting_errors(command))
for measuring in monitoring.COMMANDS:
    decisions.app.command(cls=OneColumnEach)(reporting_errors(measuring))
app.add_typer(decisions.app, name="decisions")
app.command("kserve", context_settings=kserve.PASS_ON)(reporting_errors(kserve.explainer))


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    if "://" in os.environ.get("WHYSERVE_PORT", ""):
        del os.environ["WHYSERVE_PORT"]  # Kubernetes puts the address of a Service of our name here
    app(kserve.with_command(sys.argv[1:]), prog_name="whyserve")
