"""Check an ONNX graph, and read from it what its outputs don't say."""

from collections.abc import Iterator
from typing import Any

from whyserve.core.errors import InvalidInput, require
from whyserve.formats.endings import Ending, ending_of
from whyserve.model.labels import class_name


def check_self_contained(model: Any) -> None:
    """ONNX Runtime would read these parts from any file that the model names."""
    for part in _parts(model):
        kind = part.DESCRIPTOR.name
        external = kind == "TensorProto" and (part.data_location or part.external_data)
        if external or (kind == "NodeProto" and part.op_type == "EPContext"):
            raise InvalidInput(
                "This ONNX model keeps data in other files. Register its path with --trust "
                "(trust=True in Python), or save it as one file: "
                'onnx.save(onnx.load(path), "whole.onnx").',
                code="unsupported_model",
            )


def _parts(message: Any) -> Iterator[Any]:
    """Every message within one: tensors also hide in attributes, subgraphs and functions."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(child)


def without_zipmap(model: Any) -> Any:
    """A copy that gives probabilities as a matrix, in place of a slow dict for each row."""
    onnx = require("onnx", "onnx")
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    outputs = {output.name: output for output in copy.graph.output}
    replaced = set()
    for node in copy.graph.node:
        is_alias = node.op_type == "Identity" and node.input[0] in replaced
        if node.op_type == "ZipMap" or is_alias:
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output, node.name))
            replaced.add(node.output[0])
    for info in (*outputs.values(), *copy.graph.value_info):
        if info.name in replaced:
            info.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
    if not any(opset.domain in ("", "ai.onnx") for opset in copy.opset_import):
        copy.opset_import.append(onnx.helper.make_opsetid("", 13))  # for Identity
    return copy


def class_lists(model: Any) -> Iterator[list[str]]:
    """The lists of class labels in the graph, from the last node back."""
    onnx = require("onnx", "onnx")
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in reversed(model.graph.node):
        if node.op_type == "ArrayFeatureExtractor" and node.input[0] in constants:
            labels = onnx.numpy_helper.to_array(constants[node.input[0]]).ravel().tolist()
            yield [class_name(label) for label in labels]
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_"):
                yield [*map(str, attribute.ints), *(text.decode() for text in attribute.strings)]


def read_ending(model: Any, outputs: list[str]) -> Ending | None:
    """The ending of these outputs side by side. None for a graph that is no network."""
    endings: dict[str, Ending | None] = {}
    for node in model.graph.node:
        ending = ending_of(node.op_type, [*map(endings.get, node.input)])
        endings |= dict.fromkeys(node.output, None if node.op_type == "Shape" else ending)
    return ending_of("Concat", [*map(endings.get, outputs)])


def known_texts(model: Any, input_name: str) -> set[str]:
    """The categories of every encoder that an input reaches."""
    reached, texts = {input_name}, set[str]()
    for node in model.graph.node:
        if reached.intersection(node.input):
            reached.update(node.output)
            for attribute in node.attribute:
                if attribute.name in ("cats_strings", "keys_strings"):
                    texts.update(text.decode(errors="replace") for text in attribute.strings)
    return texts
