"""Read skops files. Unless they are trusted, they may hold only types that run no code."""

import io
import json
import re
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from whyserve.core.errors import Forbidden, TooLarge

MAX_UNPACKED_BYTES = 2**31

# What fitted estimators hold beyond the types that skops itself trusts.
_ALLOWED = re.compile(
    r"""
      builtins\.(object|range) | collections\.OrderedDict | functools\.partial
    | numpy\.(dtype|number|integer|floating|mean|median|clip|nan_to_num|asarray)
    | scipy\._lib\.array_api_compat\.numpy\._aliases\.asarray
    | scipy\.interpolate\._bsplines\._?BSpline
    | sklearn\._loss\.loss\.Half[A-Za-z]+Loss(Identity)?
    | sklearn\.calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
    | sklearn\.compose\._column_transformer\.(make_column_selector|_RemainderColsList)
    | sklearn\.ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
    | sklearn\.feature_selection\._univariate_selection\.(chi2|f_classif|[fr]_regression)
    | sklearn\.feature_selection\._mutual_info\.mutual_info_(classif|regression)
    | sklearn\.gaussian_process\._gpc\._BinaryGaussianProcessClassifierLaplace
    | sklearn\.gaussian_process\.kernels\.(RBF|Matern|RationalQuadratic|ExpSineSquared|DotProduct)
    | sklearn\.gaussian_process\.kernels\.(ConstantKernel|WhiteKernel|Sum|Product|Exponentiation)
    | sklearn\.impute\._iterative\.(IterativeImputer|_ImputerTriplet)
    | sklearn\.metrics\._(classification|ranking|regression)\.[a-z][a-z0-9_]*_(score|error|loss)
    | sklearn\.metrics\._scorer\._(Curve|Multimetric|Passthrough)?Scorer
    | sklearn\.model_selection\._search_successive_halving\.Halving(Grid|Random)SearchCV
    | sklearn\.model_selection\._search_successive_halving\._SubsampleMetaSplitter
    | sklearn\.model_selection\._split\.[A-Za-z]*(Fold|Split|Out)
    | sklearn\.multiclass\._ConstantPredictor
    | sklearn\.neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
    | sklearn\.tree\._tree\.Tree
    | sklearn\.utils\._bunch\.Bunch
    | sklearn\.utils\._metadata_requests\.(Method)?MetadataRequest
    | sklearn\.utils\.validation\.check_array
    | xgboost\.sklearn\.XGB(RF)?(Classifier|Regressor) | xgboost\.sklearn\.XGBRanker
    | lightgbm\.sklearn\.LGBM(Classifier|Regressor|Ranker)
    | whyserve\.formats\.sklearn\.integrity\.Sealed
    """,
    re.VERBOSE,
)
# These hand their state straight to native code, so they are loaded as plain data.
_NATIVE = re.compile(
    r"xgboost\.core\.Booster|lightgbm\.basic\.Booster"
    r"|sklearn\.neighbors\._(kd_tree\.KDTree|ball_tree\.BallTree)"
    r"|sklearn\.metrics\._dist_metrics\.[A-Za-z]+Distance(32|64)"
)


def read_skops(path: Path) -> Any:
    import skops.io

    from whyserve.formats.sklearn.integrity import check_estimators

    archive = _with_native_state_sealed(path)
    wanted = skops.io.get_untrusted_types(data=archive)
    if refused := [name[:120] for name in wanted if not _ALLOWED.fullmatch(name)]:
        raise Forbidden(
            f"Loading {path.name!r} would run code that is not on the allow-list: "
            f"{', '.join(refused[:10])}. If you trust the file, pass --trust (trust=True in "
            "Python); for uploads, the operator starts the server with --trust-uploads.",
            code="untrusted_model_file",
        )
    model = skops.io.loads(archive, trusted=wanted)
    check_estimators(model)
    return model


def read_trusted_skops(path: Path) -> Any:
    import skops.io

    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


def _with_native_state_sealed(path: Path) -> bytes:
    def seal(node: dict[str, Any]) -> dict[str, Any]:
        if _NATIVE.fullmatch(f"{node.get('__module__')}.{node.get('__class__')}"):
            return node | {"__module__": f"{__package__}.integrity", "__class__": "Sealed"}
        return node

    copy = io.BytesIO()
    with ZipFile(path) as archive, ZipFile(copy, "w") as sealed:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise TooLarge(f"A skops file may unpack to {MAX_UNPACKED_BYTES // 2**30} GB at most.")
        schema = json.loads(archive.read("schema.json"), object_hook=seal)
        sealed.writestr("schema.json", json.dumps(schema))
        for name in set(archive.namelist()) - {"schema.json"}:
            sealed.writestr(name, archive.read(name))
    return copy.getvalue()
