"""The pinned numbers of each case, with the revision of the method that gave them.

To change a method's numbers, raise its `revision` and run `python -m tests.golden.pins METHOD`.
That rewrites the entries whose revision has changed, and adds those of new cases. It never
rewrites an entry under the same revision. With no METHOD it looks at every case.
"""

import base64
import io
import json
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from tests.golden.cases import CASES, Runner
from tests.support.lab import Lab

FILE = Path(__file__).with_name("numbers.jsonl")

_SECTIONS = ("explanations", "importances", "counterfactuals", "rules", "interactions", "effects")
_SECTIONS += ("cohorts", "details")
_LABELS = {"feature", "features", "output", "status", "decision", "selected", "drifted"}
# Echoes of the request, the cost of an answer, and what is derived from the rest.
_LEFT_OUT = {"instance", "value", "cached", "evaluations", "residual", "picture", "image"}
# Cases that compute in float32, or whose model is fitted only to a tolerance.
_COARSE = re.compile("lime|xgboost|gated|network|transformer|sigmoid_calibration")


def read():
    lines = FILE.read_text().splitlines() if FILE.exists() else []
    return {entry.pop("case"): entry for entry in map(json.loads, lines)}


def entry_of(result):
    """A result's numbers and labels, as one flat list for each field. Wording is left out."""
    fields = defaultdict(list)
    for section in _SECTIONS:
        for path, value in _leaves(result.get(section), section):
            fields[path].append(float(f"{value:.11g}") if isinstance(value, float) else value)
    kept = {path: values for path, values in fields.items() if set(values) != {None}}
    method = result["method"]
    revision = result["revision"]
    return {"method": method, "revision": revision, "fields": {"units": [result["units"]]} | kept}


def _leaves(part, path):
    if isinstance(part, dict) and "b64" in part:
        part = np.load(io.BytesIO(base64.b64decode(part["b64"]))).ravel().tolist()
    if isinstance(part, dict):
        for key in sorted(part.keys() - (set() if path.endswith("changes") else _LEFT_OUT)):
            yield from _leaves(part[key], f"{path}.{key}")
    elif isinstance(part, list):
        if path.endswith(("attributions", "importances", "main", "pairs", "summary")):
            part = sorted(part, key=_label)  # they come by size, and rounding decides a tie
        for member in part:
            yield from _leaves(member, path)
    elif not isinstance(part, str) or path.rpartition(".")[2] in _LABELS:
        yield path, part


def _label(entry):
    return [str(entry.get(key)) for key in ("output", "feature", "features")]


def differences(case, pinned, found):
    """A line for each pinned field that has changed by more than rounding. Fields may be added."""
    rounding = 3e-5 if _COARSE.search(case) else 1e-8
    if pinned["method"] != found["method"]:
        yield f"method: was {pinned['method']}, is {found['method']}"
    for path, before in pinned["fields"].items():
        after = found["fields"].get(path, [])
        if len(before) != len(after):
            yield f"{path}: had {len(before)} values, has {len(after)}"
            continue
        allowed = rounding * max([0.1, *(abs(old) for old in before if isinstance(old, float))])
        for at, (old, new) in enumerate(zip(before, after, strict=True)):
            are_numbers = all(isinstance(value, int | float) for value in (old, new))
            if not (abs(old - new) <= allowed if are_numbers else old == new):
                yield f"{path}[{at}]: was {old}, is {new}"
                break


def rewritten(case, pinned, found):
    """The entry to keep. Numbers that still hold stay as they were first written."""
    if pinned is None:
        return found
    if (pinned["method"], pinned["revision"]) == (found["method"], found["revision"]):
        return pinned
    if any(differences(case, pinned, found)):
        return found
    return pinned | {"revision": found["revision"]}


def main(methods, folder):
    runner, entries = Runner(Lab(folder)), read()
    for case in CASES:
        pinned = entries.get(case)
        if pinned is None or not methods or pinned["method"] in methods:
            entries[case] = rewritten(case, pinned, entry_of(runner.result(case)))
            if pinned is None or entries[case]["fields"] != pinned["fields"]:
                print("new numbers:", case)
    lines = (json.dumps({"case": case} | entries[case], separators=",:") for case in CASES)
    FILE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:], Path(scratch))
