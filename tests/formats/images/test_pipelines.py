import pytest

from tests.modalities.models import image_pipeline, instance, only, photos
from whyserve.core.image_files import by_pixel


def good(pipeline, given):
    return next(entry["score"] for entry in pipeline(given) if entry["label"] == "good")


def test_a_vision_transformer_is_explained_by_every_method(lab):
    pipeline, photo = image_pipeline(), photos()[0]
    model_id = lab.register(pipeline, photos())
    for method in ("kernel_shap", "deep_shap", "deeplift", "integrated_gradients", "grad_cam"):
        fields = {"method": method, "units": "probability", "outputs": ["good"]}
        explanation, entry = only(lab.explain(model_id, [instance(photo)], **fields))
        assert explanation["prediction"] == pytest.approx(good(pipeline, photo), abs=1e-5)
        assert by_pixel(entry).shape == (24, 24)
        assert by_pixel(entry).any()
        if method != "grad_cam":
            moved = explanation["prediction"] - explanation["base_value"]
            assert by_pixel(entry).sum() == pytest.approx(moved, abs=1e-4), method
