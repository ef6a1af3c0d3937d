import numpy as np
import pytest

from tests.support import zoo
from tests.support.zoo import field, values


@pytest.mark.parametrize("name", zoo.ARCHITECTURES)
def test_attributions_add_up_and_an_unused_input_gets_nothing(lab, name):
    module = zoo.build(name)
    data = np.random.default_rng(0).normal(size=(40, zoo.WIDTH)).astype(np.float32)
    model = lab.register(module, data[:30], task="regression")
    rows, own = data[30:], zoo.predict(module, data).reshape(40, -1)
    spread = np.ptp(own, axis=0).min()

    for method, options in [
        ("deep_shap", {}),
        ("deeplift", {"reference": "mean"}),
        ("deeplift", {"reference": data[0].tolist(), "rule": "reveal_cancel"}),
    ]:
        result = lab.explain(model, rows, method=method, options=options)
        found = values(result)
        np.testing.assert_allclose(
            field(result, "prediction"), own[30:].ravel(), atol=1e-5 * spread, rtol=1e-5
        )
        assert np.abs(field(result, "residual")).max() < 1e-4 * spread, (method, options)
        assert not field(result, "exact").any()
        assert (found[:, -1] == 0).all()
        assert np.abs(found[:, :-1]).max(axis=0).min() > 0
        if method == "deep_shap":
            change = (own[30:] - own[:30].mean(axis=0)).ravel()
            np.testing.assert_allclose(found.sum(axis=1), change, atol=1e-4 * spread)
