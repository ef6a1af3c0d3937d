"""What a server says of its model's inputs, where it says anything."""

import math
from dataclasses import dataclass, field
from typing import Any

from whyserve.core.errors import TimedOut
from whyserve.formats.remote.transport import CallFailed, Transport
from whyserve.formats.scores import Unusable

ANY = -1  # an axis of any length

_TENSORFLOW_TYPES = {"FLOAT": "FP32", "DOUBLE": "FP64", "HALF": "FP16", "STRING": "BYTES"}
_UNDECLARED = (CallFailed, TimedOut, Unusable, LookupError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class Input:
    datatype: str  # as the Open Inference Protocol spells it
    shape: tuple[int, ...] | None  # None if even the number of axes is open
    optional: bool = False


@dataclass(frozen=True)
class Declared:
    inputs: dict[str, Input] = field(default_factory=dict)
    strict: bool = False  # Triton and TF Serving hold a call to it. To MLServer it is a hint
    most_rows: float = math.inf


def read_declared(transport: Transport) -> Declared:
    read = {"v1": _tensorflow_signature, "v2": _open_inference_metadata}.get(
        transport.spec.protocol
    )
    try:
        return read(transport) if read else Declared()
    except _UNDECLARED:
        return Declared()


def _open_inference_metadata(transport: Transport) -> Declared:
    described = transport.call_beside("/infer", "")["inputs"]
    config = _triton_config(transport)
    optional = {entry.get("name") for entry in config.get("input", []) if entry.get("optional")}
    inputs = {
        str(i["name"]): Input(
            str(i["datatype"]), tuple(map(int, i["shape"])), i["name"] in optional
        )
        for i in described
    }
    # A max_batch_size of 0 means that the shapes are whole, with no axis added for the batch.
    return Declared(inputs, bool(config), int(config.get("max_batch_size", 0)) or math.inf)


def _triton_config(transport: Transport) -> dict[str, Any]:
    try:
        config = transport.call_beside("/infer", "/config")
        return config if "max_batch_size" in config else {}
    except _UNDECLARED:
        return {}


def _tensorflow_signature(transport: Transport) -> Declared:
    signatures = transport.call_beside(":predict", "/metadata")["metadata"]["signature_def"]
    called = transport.spec.parameters.get("signature_name") or "serving_default"
    inputs = {}
    for name, tensor in signatures["signature_def"][called]["inputs"].items():
        datatype, axes = tensor["dtype"].removeprefix("DT_"), tensor.get("tensor_shape", {})
        shape = tuple(int(axis["size"]) for axis in axes.get("dim", []))
        inputs[name] = Input(_TENSORFLOW_TYPES.get(datatype, datatype), shape or None)
    return Declared(inputs, strict=True)
