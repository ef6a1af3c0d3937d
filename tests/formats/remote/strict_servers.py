"""Triton's and TF Serving's rules for a JSON call, on the small model server.

A model is given as its inputs, {name: (datatype, shape)}, and is always `weighted_sum`.
"""

import numpy as np

from tests.formats.remote.model_server import Reply, v2_output
from tests.formats.remote.weighted_sum import weighted_sum

TENSORFLOW_TYPES = {"FP32": "FLOAT", "FP64": "DOUBLE", "BYTES": "STRING"}


def read_tensor(datatype, cells, shape):
    """Both servers go by the JSON type, and wrap an integer that is too large around."""
    kinds = {"FP": (int, float), "BO": (bool,), "BY": (str,)}.get(datatype[:2], (int,))
    for cell in cells:
        assert type(cell) in kinds, f"{cell!r} is not of expected type: {datatype}"
    dtype = {"BYTES": "object"}.get(datatype, datatype.lower().replace("fp", "float"))
    return np.array(cells).astype(dtype).reshape(shape)


def check_shape(sent, declared):
    assert len(sent) == len(declared), f"unexpected shape {sent}"
    assert all(d in (-1, s) for s, d in zip(sent, declared, strict=True)), f"unexpected {sent}"


def act_as_triton(server, inputs, max_batch_size=0, optional=(), config=True):
    shapes = {name: [-1] * bool(max_batch_size) + dims for name, (_, dims) in inputs.items()}

    def answer(body):
        tensors = {}
        for sent in body["inputs"]:
            name, shape = sent["name"], sent["shape"]
            assert sent["datatype"] == inputs[name][0], f"data-type is {sent['datatype']}"
            check_shape(shape, shapes[name])
            assert not 0 < max_batch_size < shape[0], f"batch-size must be <= {max_batch_size}"
            try:
                tensors[name] = read_tensor(sent["datatype"], sent["data"], shape)
            except AssertionError as error:
                return Reply({"error": f"Unable to parse 'data': {error}"}, 500)
        needed = [tensors[name] for name in inputs if name not in optional]
        return Reply({"outputs": [v2_output("score", weighted_sum(needed))]})

    server.answer = answer
    described = [{"name": n, "datatype": inputs[n][0], "shape": s} for n, s in shapes.items()]
    server.pages["/v2/models/m"] = {"name": "m", "inputs": described}
    if config:
        entries = [{"name": name, "optional": name in optional} for name in inputs]
        server.pages["/v2/models/m/config"] = {"max_batch_size": max_batch_size, "input": entries}
    return server.remote("v2")


def act_as_tf_serving(server, inputs, metadata=True):
    def answer(body):
        instances = body["instances"]
        if not isinstance(instances[0], dict):
            (name,) = inputs
            instances = [{name: instance} for instance in instances]
        assert all(instance.keys() == inputs.keys() for instance in instances), "keys must be equal"
        tensors = []
        for name, (datatype, shape) in inputs.items():
            cells = np.array([instance[name] for instance in instances], dtype=object)
            check_shape(cells.shape, shape)
            flat = cells.ravel().tolist()
            if datatype == "FP32":
                assert all(abs(c) < 2**24 for c in flat if type(c) is int), "loss of precision"
            tensors.append(read_tensor(datatype, flat, cells.shape).reshape(len(cells), -1))
        return Reply({"predictions": weighted_sum(tensors).tolist()})

    server.answer = answer
    signature = {
        name: {
            "dtype": f"DT_{TENSORFLOW_TYPES.get(datatype, datatype)}",
            "tensor_shape": {"dim": [{"size": str(n)} for n in shape], "unknown_rank": False},
        }
        for name, (datatype, shape) in reversed(inputs.items())  # a protobuf map has no order
    }
    if metadata:
        signatures = {"signature_def": {"serving_default": {"inputs": signature}}}
        server.pages["/v1/models/m/metadata"] = {"metadata": {"signature_def": signatures}}
    return server.remote("v1")
