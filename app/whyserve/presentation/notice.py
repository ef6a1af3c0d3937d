"""The notice: one recorded decision, as a page for the person whom it concerns."""

from datetime import datetime
from functools import cache
from importlib.resources import files

import jinja2

from whyserve.core.wording import Json
from whyserve.results.reasons import PLAIN_EFFECT, score_effect


def as_notice(entry: Json, explanation: Json) -> str:
    """`entry` is the record's, with its id, time and decision. `explanation` has the reasons."""
    moment = datetime.fromisoformat(entry.get("time") or entry["created_at"])
    return _template().render(
        id=entry.get("id"),
        day=moment.date().isoformat(),
        date=f"{moment.day} {moment:%B %Y}",
        decision=entry["decision"],
        reasons=[_plain(reason, explanation["output"]) for reason in explanation["reasons"]],
    )


def _plain(reason: Json, output: str) -> str:
    """A model's scores and outputs mean nothing to the reader."""
    text, effect = str(reason["text"]), score_effect(reason["attribution"], output)
    return text.removesuffix(effect) + PLAIN_EFFECT if text.endswith(effect) else text


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string(files(__package__).joinpath("notice.html").read_text("utf-8"))
