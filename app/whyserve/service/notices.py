"""Make a record's notice, with reasons that follow its decision whatever was asked at the time."""

from typing import Any

from whyserve.core.errors import Conflict, InvalidInput
from whyserve.core.wording import Json
from whyserve.results import KINDS
from whyserve.service.verify import replay_request


def reasons_request(record: Json) -> dict[str, Any] | None:
    """The /explain body that gives a record's reasons. None if it holds them itself."""
    if not record.get("decision"):
        raise InvalidInput.at(
            ["format"],
            "this record's version has no `decision` to give notice of",
        )
    asked = record["request"].get("reasons")
    # A record with no revision is from release 0.1, which had one wording for both outcomes.
    if asked and "direction" not in asked and "revision" in record and _deciding(record):
        return None
    request = replay_request(record) | {"outputs": None}
    request["reasons"] = {k: v for k, v in (request["reasons"] or {}).items() if k != "direction"}
    if not any(entry["base_value"] is not None for entry in record["explanations"]):
        request |= {"method": "auto", "options": {}}
    return request


def notice_of(record: Json, replayed: Json | None) -> str:
    """The page. `replayed` is the answer to `reasons_request`, if there is one."""
    from whyserve.presentation.notice import as_notice

    entry = next(entry for section in KINDS for entry in record.get(section) or ())
    explanation = _deciding(replayed or record)
    assert explanation
    if explanation["decision"] != entry["decision"]:
        raise Conflict(
            "The model no longer makes the recorded decision for this row, so its reasons can't be "
            "worked out. Verify the record to see what differs.",
            code="model_changed",
        )
    if not explanation["reasons"] and record["decision"].get("adverse") == (
        "above" if entry["decision"] == record["decision"]["above"] else "below"
    ):
        raise Conflict(
            "This decision is adverse, and no feature that may be a reason counted towards it. "
            "Check the request's `exclude`, and the decision's threshold.",
            code="no_reasons",
        )
    return as_notice(entry, explanation)


def _deciding(result: Json) -> Json | None:
    """The explanation of the output that the decision is made on."""
    if (output := result["decision"]["output"]) is None:
        if len(result["explanations"]) > 1:
            message = "a notice is of one decision, and this record has one for each label"
            raise InvalidInput.at(["format"], message)
        output = result["explanations"][0]["output"]
    return next((entry for entry in result["explanations"] if entry["output"] == output), None)
