"""A stored model's files in forms that run no code, for a server that doesn't trust uploads."""

from collections.abc import Callable
from pathlib import Path

from whyserve.core.errors import Forbidden
from whyserve.formats.lightgbm import read_lightgbm
from whyserve.formats.onnx import read_onnx
from whyserve.formats.onnx.graph import check_self_contained
from whyserve.formats.pickling import dump_object, load_object
from whyserve.formats.sklearn import read_skops
from whyserve.formats.transformers import FILE_ENDINGS
from whyserve.formats.xgboost.files import read_booster

_FORMATS = ("sklearn", "xgboost", "lightgbm", "catboost", "onnx", "picture")
_PICKLES = ("steps", "estimator")

# A library is given what its reader has checked, and never the sender's own bytes.
REWRITES: dict[str, Callable[[Path], bytes]] = {
    "model.ubj": lambda path: bytes(read_booster(path).save_raw("ubj")),
    "model.txt": lambda path: read_lightgbm(path).model_to_string().encode(),
}


def write_as_data(folder: Path) -> None:
    """Turn the pickles of a model's folder into skops files."""
    for name in _PICKLES:
        if (pickled := folder / f"{name}.pkl").exists():
            import skops.io

            skops.io.dump(load_object(pickled), pickled.with_suffix(".skops"))
            pickled.unlink()


def read_as_data(folder: Path, format_name: str) -> None:
    """Turn such a folder back, with the checks that any untrusted model file gets."""
    if format_name == "transformers" and all(p.suffix in FILE_ENDINGS for p in folder.iterdir()):
        return
    if format_name not in _FORMATS:
        raise _runs_code(f"A {format_name[:40]} model")
    for path in sorted(folder.iterdir()):
        if path.stem in _PICKLES and path.suffix == ".skops":
            dump_object(read_skops(path), path.with_suffix(".pkl"))
            path.unlink()
        elif path.name in REWRITES:
            path.write_bytes(REWRITES[path.name](path))
        elif path.name == "model.onnx":
            check_self_contained(read_onnx(path))
        elif path.name not in ("example.npy", "model.cbm"):
            raise _runs_code("A model with a class or function beyond the allow-list")


def _runs_code(subject: str) -> Forbidden:
    return Forbidden(
        f"{subject} runs code when it is loaded. The operator allows that by starting the server "
        "with --trust-uploads. Or register it with Registry, in the folder that the server reads.",
        code="untrusted_model_file",
    )
