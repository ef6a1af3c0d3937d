"""Model files give what the live models give; damaged and untrusted ones are refused."""

import json
import re

import joblib
import pytest
import skops.io
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge, TweedieRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from tests.formats.exactness import (
    FLOAT32,
    assert_exact_on,
    margin_of,
    numbers,
    raw_score_of,
    three_classes,
    with_category,
)
from tests.support import data
from tests.support.lab import attributions
from whyserve.core.errors import Forbidden, InvalidInput

TABLE, TARGET = with_category()
PLAIN = numbers(len(TABLE))[0]
XGB = {"n_estimators": 3, "enable_categorical": True}
LGBM = {"n_estimators": 3, "verbose": -1, "min_data_per_group": 5}


def assert_same_as_live(lab, path, model, table, **spec):
    stored, live = (
        lab.explain(lab.register(given, table, background=5, **spec), table[:3])
        for given in (path, model)
    )
    assert (stored["method"], stored["units"]) == (live["method"], live["units"])
    assert attributions(stored).equals(attributions(live))


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"booster": "dart", "rate_drop": 0.5}, {"tree_method": "approx", "gamma": 5}],
    ids=str,
)
def test_xgboost_files(lab, tmp_path, name, settings):
    model = XGBClassifier(**XGB, **settings).fit(TABLE, three_classes(TARGET))
    model.save_model(tmp_path / name)
    assert_same_as_live(lab, tmp_path / name, model, TABLE)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
@pytest.mark.parametrize(
    "settings",
    [
        {"tree_method": "exact", "gamma": 5},
        {"multi_strategy": "multi_output_tree"},
        {"booster": "gblinear"},
    ],
    ids=str,
)
def test_xgboost_files_with_pruned_nodes_vector_leaves_or_weights(lab, tmp_path, name, settings):
    model = XGBClassifier(n_estimators=3, **settings).fit(PLAIN, three_classes(TARGET))
    model.get_booster().save_model(tmp_path / name)
    assert_same_as_live(lab, tmp_path / name, model, PLAIN)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
@pytest.mark.parametrize("labels", [("Zürich", "東京", "a", "b", "c"), (50, 10, 40, 20, 30)])
def test_xgboost_files_keep_their_labels(lab, tmp_path, name, labels):
    table, target = with_category(labels)
    table = table.rename(columns={"a": "größe"})
    model = XGBRegressor(**XGB).fit(table, target)
    model.save_model(tmp_path / name)
    assert_exact_on(lab, tmp_path / name, table, margin_of(model), tolerance=FLOAT32)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_lightgbm_file_with_its_data_as_csv(lab, tmp_path, newline):
    model = LGBMClassifier(**LGBM).fit(TABLE, three_classes(TARGET))
    (path := tmp_path / "model.txt").write_text(model.booster_.model_to_string(), newline=newline)
    assert_exact_on(lab, path, TABLE, raw_score_of(model))
    TABLE.to_csv(tmp_path / "data.csv", index=False)
    typed, untyped = (
        attributions(lab.explain(lab.register(path, given), TABLE[:5]))
        for given in (TABLE, tmp_path / "data.csv")
    )
    assert (typed - untyped).abs().max(axis=None) < 1e-12


@pytest.mark.parametrize(
    "settings",
    [
        {"linear_tree": True},
        {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1},
        {"min_split_gain": 1e9},
        {"min_split_gain": 1e9, "linear_tree": True},
        {"monotone_constraints": [1, 0, 0], "objective": "poisson"},
    ],
    ids=str,
)
def test_lightgbm_files(lab, tmp_path, settings):
    model = LGBMRegressor(**LGBM, **settings).fit(TABLE, TARGET)
    model.booster_.save_model(tmp_path / "model.txt")
    assert_same_as_live(lab, tmp_path / "model.txt", model, TABLE)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer", "ignore:X does not have valid")
@pytest.mark.parametrize(
    "last",
    [
        ensemble.RandomForestRegressor(2, max_depth=3),
        ensemble.GradientBoostingClassifier(n_estimators=2),
        GridSearchCV(TweedieRegressor(), {"alpha": [1, 2]}, cv=KFold(2), scoring="r2"),
        CalibratedClassifierCV(SVC(), cv=2),
        make_pipeline(SplineTransformer(), SVR()),
        KNeighborsRegressor(),
        MLPRegressor(hidden_layer_sizes=3, max_iter=2),
        XGBClassifier(n_estimators=2),
        LGBMClassifier(**LGBM),
    ],
    ids=lambda last: type(last).__name__,
)
def test_ordinary_skops_files_need_no_trust(lab, tmp_path, last):
    table = TABLE.astype({"c": object})
    model = make_pipeline(data.impute_and_one_hot(), last).fit(table, three_classes(TARGET))
    skops.io.dump(model, tmp_path / "model.skops")
    assert_same_as_live(lab, tmp_path / "model.skops", model, table)


def test_a_skops_file_with_native_categories(lab, tmp_path):
    model = ensemble.HistGradientBoostingRegressor(max_iter=3).fit(TABLE, TARGET)
    skops.io.dump(model, tmp_path / "model.skops")
    assert_exact_on(lab, tmp_path / "model.skops", TABLE, model.predict)


def doubled(table):
    return table * 2


@pytest.mark.parametrize(("name", "dump"), [("m.skops", skops.io.dump), ("m.joblib", joblib.dump)])
def test_a_file_with_the_user_s_code_needs_trust(lab, tmp_path, name, dump):
    model = make_pipeline(FunctionTransformer(doubled), Ridge()).fit(PLAIN, TARGET)
    dump(model, path := tmp_path / name)
    with pytest.raises(Forbidden, match="--trust"):
        lab.register(path, PLAIN, trust=False)
    assert_exact_on(lab, path, PLAIN, model.predict, spec={"trust": True}, method="linear_shap")


def assert_refused(lab, path, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        lab.register(path, TABLE, trust=False)
    assert refusal.value.code == "unreadable_model"


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("left_children", 9999, "outside its tree"),
        ("right_children", 1, "loop"),
        ("split_indices", 3, "doesn't have"),
        ("categories_segments", 9999, "no valid list"),
        ("categories", -1, "no valid list"),
    ],
)
def test_a_damaged_xgboost_tree_is_refused(lab, tmp_path, field, value, cause):
    document = json.loads(XGBRegressor(**XGB).fit(TABLE, TARGET).get_booster().save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"][0][field][0] = value
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    assert_refused(lab, path, cause)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("left_child", "9999", "outside its tree"),
        ("left_child", "0", "outside its tree"),
        ("split_feature", "3", "doesn't have"),
        ("num_leaves", "9999", "wrong length"),
        ("cat_boundaries", "7", "no list"),
        ("num_class", "5", "classes"),
    ],
)
def test_a_damaged_lightgbm_file_is_refused(lab, tmp_path, field, value, cause):
    text = LGBMRegressor(**LGBM).fit(TABLE, TARGET).booster_.model_to_string()
    damaged = re.sub(rf"\n{field}=\S+", f"\n{field}={value}", text, count=1)
    (path := tmp_path / "model.txt").write_text(damaged)
    assert_refused(lab, path, cause)


@pytest.mark.parametrize(
    ("fields", "value", "cause"),
    [
        (("left_child", "left"), 9999, "outside its tree"),
        (("right_child", "right"), 1, "loop"),
        (("feature", "feature_idx"), 3, "doesn't have"),
    ],
)
def test_a_damaged_tree_in_a_skops_file_is_refused(lab, tmp_path, fields, value, cause):
    forest = ensemble.RandomForestRegressor(2, max_depth=2).fit(PLAIN, TARGET)
    forest.estimators_[1].tree_.__getstate__()["nodes"][fields[0]][0] = value
    boosted = ensemble.HistGradientBoostingRegressor(max_iter=2).fit(PLAIN, TARGET)
    boosted._predictors[1][0].nodes[fields[1]][0] = value
    for model in (forest, boosted):
        skops.io.dump(model, path := tmp_path / "model.skops")
        assert_refused(lab, path, cause)


def test_a_skops_file_may_not_misstate_its_width_or_open_other_files(lab, tmp_path):
    narrow = DecisionTreeRegressor(max_depth=2).fit(PLAIN, TARGET)
    narrow.n_features_in_ = 1
    opener = make_pipeline(CountVectorizer(input="filename"), Ridge())
    for model, cause in ((narrow, "other columns"), (opener, "would open the files")):
        skops.io.dump(model, path := tmp_path / "model.skops")
        assert_refused(lab, path, cause)


def test_files_that_are_cut_short_or_of_another_kind_are_refused(lab, tmp_path):
    booster = XGBRegressor(**XGB).fit(TABLE, TARGET).get_booster()
    text = LGBMRegressor(**LGBM).fit(TABLE, TARGET).booster_.model_to_string()
    files = {
        "cut.ubj": (booster.save_raw("ubj")[:900], "cut short"),
        "cut.txt": (text[:900].encode(), "not a whole LightGBM"),
        "dump.json": (booster.get_dump(dump_format="json")[0].encode(), "not dump_model"),
        "empty.skops": (b"", "not a zip file"),
    }
    for name, (content, cause) in files.items():
        (tmp_path / name).write_bytes(content)
        assert_refused(lab, tmp_path / name, cause)
