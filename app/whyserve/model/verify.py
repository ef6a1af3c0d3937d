"""Parse a predictor, and keep each part that reproduces its predictions."""

import logging
import traceback
import warnings
from collections.abc import Callable
from typing import TypeVar

from whyserve.core.arrays import Floats
from whyserve.core.errors import Unavailable, Unsupported, WhyserveError, describe_exception
from whyserve.core.pacing import uninterrupted
from whyserve.core.units import Units
from whyserve.model.checks import Checker, mixing_reason
from whyserve.model.predictor import Predictor
from whyserve.model.profile import Capability, CapabilityName, StructureProfile
from whyserve.model.verified import Model, Workspace
from whyserve.structure.additive import Structure
from whyserve.structure.encoding import WRONG_DERIVED
from whyserve.structure.traversal import measure_traversal

Part = TypeVar("Part")

PASSING_ERRORS = (MemoryError, OSError)  # they tell of the machine, and not of the model

_log = logging.getLogger(__name__)
_TRAVERSED_ROWS = 16


def verify(
    predictor: Predictor,
    sample: Floats,
    workspace: Workspace | None = None,
    *,
    with_structure: bool = True,
) -> Model:
    """The model with every part that passes its checks on `sample` and on rows made from it.

    `with_structure=False` saves the attempt on a model that is known to have no structure.
    """
    checker, attempt = Checker(predictor, sample), _Attempts(predictor)
    # Libraries warn about the probe rows.
    with uninterrupted(), warnings.catch_warnings(action="ignore"):
        encoding = attempt("encoding", checker.encoding)
        structure = attempt("structure", checker.structure) if with_structure else None
        network, network_units = attempt("network", checker.network) or (None, ())
        gates = attempt("gates", predictor.parse_gates)
        checked_rows = tuple(checker.probes.values()) if structure else ()
    reasons = attempt.reasons
    capabilities = _capabilities(structure, reasons.get("structure", "its structure wasn't read"))
    capabilities["network"] = Capability(network_units, reasons.get("network"))
    capabilities["gates"] = Capability(predictor.units if gates else (), reasons.get("gates"))
    encodings = [each for each in (encoding, structure and structure.encoding) if each]
    return Model(
        predictor,
        encoding if encoding and not encoding.mixing else predictor.raw_encoding,
        structure,
        network,
        gates,
        tuple(dict.fromkeys(probe for each in encodings for probe in each.probes)),
        capabilities,
        tuple(attempt.errors),
        workspace or Workspace(),
        checked_rows,
    )


def settled(model: Model, sample: Floats) -> Model:
    """The model to register. What it lacks is stored, so no accident may decide that.

    A parser that raised is run again. An error that comes twice is the model's own, unless it is
    one of `PASSING_ERRORS`.
    """
    if model.parse_errors:
        model = verify(model.predictor, sample, model.workspace)
    for error in model.parse_errors:
        if issubclass(error, PASSING_ERRORS):
            raise Unavailable(
                f"Reading the model's structure failed twice with {error.__name__}, so it was not "
                "registered. Free some memory or disk space, and register it again.",
                code="model_not_loadable",
            )
    return model


def describe_structure(model: Model, sample: Floats) -> StructureProfile:
    if (structure := model.structure) is None:
        return StructureProfile(reason=model.capabilities["trees"].reason)
    trees, encoding = structure.trees, structure.encoding
    return StructureProfile(
        units=tuple(structure.links),
        margins=len(structure.base),
        tree_size=trees.size() if trees else None,
        has_weights=structure.linear is not None,
        mixed_reads=encoding.mixed_reads,
        traversal=measure_traversal(trees, encoding, sample[:_TRAVERSED_ROWS]) if trees else None,
    )


def additive_capabilities(
    units: tuple[Units, ...], *, has_trees: bool
) -> dict[CapabilityName, Capability]:
    """The capabilities of a structure whose link is affine in these units."""
    reason = f"its {'trees' if has_trees else 'weights'} don't add up to its scores"
    own = Capability(units, None if units else reason)
    return {
        "trees": own if has_trees else Capability(reason="the model is not a tree ensemble"),
        "linear": Capability(reason="the model is not linear") if has_trees else own,
    }


def _capabilities(structure: Structure | None, reason: str) -> dict[CapabilityName, Capability]:
    if structure is None:
        return dict.fromkeys(("trees", "linear", "splits"), Capability(reason=reason))
    found = additive_capabilities(structure.affine_units, has_trees=structure.trees is not None)
    splits = found["trees"]
    if structure.trees and not structure.is_one_ensemble:
        splits = Capability(reason="the model is not one plain tree ensemble")
    elif structure.trees and structure.encoding.mixing:
        splits = Capability(reason=mixing_reason(structure.encoding))
    return found | {"splits": splits}


class _Attempts:
    """Runs parsers, and keeps why each one gave nothing."""

    def __init__(self, predictor: Predictor) -> None:
        self._kind = type(predictor).__name__
        self.reasons: dict[str, str] = {}
        self.errors: list[type[Exception]] = []

    def __call__(self, part: str, parse: Callable[[], Part]) -> Part | None:
        try:
            return parse()
        except (Unsupported, WhyserveError) as refusal:
            if isinstance(refusal, WhyserveError) and refusal.code == WRONG_DERIVED:
                raise
            self.reasons[part] = str(refusal)
        except Exception as error:
            self.reasons[part] = f"it can't be read: {describe_exception(error)}"
            self.errors.append(type(error))
            # An error's own message may quote a row, so the log has only its type and place.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            _log.warning(
                "Parsing the %s of a %s failed with %s at %s:%s. It will be tried again.",
                *(part, self._kind, type(error).__name__, frame.filename, frame.lineno),
            )
        return None
