import pytest
import transformers
from PIL import Image

from tests.formats.images.sweep import ARCHITECTURES, check_pipeline, drawn_pipeline
from tests.modalities.models import deep, image_pipeline, ink, instance, only, photos
from whyserve import Explainer, InvalidInput
from whyserve.core.pixel_maps import by_pixel
from whyserve.results.media import seen_image

QUICK = [("EfficientNet", 0), ("ConvNext", 1), ("DeiT", 2), ("Swin", 3)]
SWEEP = [
    pytest.param(name, seed, marks=[pytest.mark.slow] * ((name, seed) not in QUICK))
    for name in ARCHITECTURES
    for seed in range(4)
]
QUICKLY = {"method": "deeplift", "units": "probability"}


@pytest.fixture(scope="module")
def vit():
    return (pipeline := image_pipeline()), Explainer(pipeline, photos()[:2])


def good(pipeline, given):
    return next(entry["score"] for entry in pipeline(given) if entry["label"] == "good")


@pytest.mark.parametrize(("name", "seed"), SWEEP)
def test_a_drawn_pipeline_gives_its_own_answer_and_brute_force_values(name, seed):
    check_pipeline(drawn_pipeline(name, seed))


def test_a_pipelines_sigmoid_is_carried_over():
    pipeline = drawn_pipeline("ViT", settings={"function_to_apply": "sigmoid"})
    own = {entry["label"]: entry["score"] for entry in pipeline(photos()[0])}
    result = Explainer(pipeline, photos()[:2]).explain(photos()[0], outputs=[*own], **QUICKLY)
    assert {e["output"]: e["prediction"] for e in result["explanations"]} == pytest.approx(
        own, 1e-5
    )
    assert sum(own.values()) != pytest.approx(1, abs=0.05)


def test_a_model_of_bgr_returns_its_image_in_rgb():
    pipeline, orange = drawn_pipeline("MobileViT"), Image.new("RGB", (40, 50), (250, 120, 10))
    fields = {"method": "exact_shap", "options": {"segments": 2}, "units": "probability"}
    explanation, entry = only(Explainer(pipeline, photos()[:2]).explain(orange, **fields))
    assert seen_image(entry).getpixel((9, 9)) == pytest.approx((250, 120, 10), abs=2)
    assert explanation["prediction"] == pytest.approx(pipeline(orange)[0]["score"], abs=1e-5)


def test_transparency_is_dropped_as_the_pipeline_drops_it(vit):
    (pipeline, explainer), faded = vit, photos()[0].copy()
    faded.putalpha(60)
    result = explainer.explain(faded, outputs=["good"], **QUICKLY)
    assert only(result)[0]["prediction"] == pytest.approx(good(pipeline, faded), abs=1e-5)
    assert "ignores transparency" in str(result["warnings"])


@pytest.mark.parametrize(("make", "warning"), [(ink, "laid on white"), (deep, "scaled to 8 bits")])
def test_an_image_that_the_pipeline_would_lose_is_what_a_viewer_shows(vit, make, warning):
    (pipeline, explainer), (image, viewed) = vit, make()
    result = explainer.explain(image, outputs=["good"], **QUICKLY)
    assert only(result)[0]["prediction"] == pytest.approx(good(pipeline, viewed), abs=1e-5)
    assert warning in str(result["warnings"])


def test_a_step_that_only_an_oblong_image_shows_is_refused():
    class Cutting(transformers.ImageClassificationPipeline):
        def preprocess(self, image, timeout=None):
            return super().preprocess(image.crop((0, 0, *[min(image.size)] * 2)))

    stock = image_pipeline()
    pipeline = Cutting(stock.model, image_processor=stock.image_processor, device="cpu")
    with pytest.raises(InvalidInput, match="otherwise than the pipeline on a wide image"):
        Explainer(pipeline, [photo.resize((24, 24)) for photo in photos()[:2]])


def test_a_processor_that_keeps_proportions_takes_images_of_any():
    pipeline = drawn_pipeline("Bit", do_center_crop=False)
    data = [photos()[0].resize(size) for size in ((50, 80), (64, 64), (90, 40))]
    explanation, entry = only(Explainer(pipeline, data).explain(data[2], units="probability"))
    assert by_pixel(entry).shape == (40, 90)
    assert explanation["prediction"] == pytest.approx(pipeline(data[2])[0]["score"], abs=1e-5)


def test_a_processor_that_gives_no_pixels_is_refused_by_name():
    pipeline = image_pipeline()
    pipeline.image_processor = transformers.Siglip2ImageProcessorPil()
    with pytest.raises(
        InvalidInput, match=r"Siglip2ImageProcessorPil gives .*pixel_attention_mask"
    ):
        Explainer(pipeline, photos()[:2])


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
