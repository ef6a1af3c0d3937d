import io

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from captum.attr import DeepLift, IntegratedGradients, LayerGradCam
from PIL import Image
from torch import nn

from tests.modalities.models import (
    IMAGE,
    as_tensor,
    convolutions,
    deep,
    file_of,
    ink,
    instance,
    only,
    photos,
    values_of,
)
from tests.support.truth import shapley_values
from whyserve import Explainer, InvalidInput, WhyserveError
from whyserve.core.arrays import unpacked
from whyserve.core.errors import DataWarning
from whyserve.core.image_files import as_b64, image_paths
from whyserve.core.pixel_maps import by_pixel
from whyserve.core.python_values import plain
from whyserve.formats.torch import device
from whyserve.formats.torch import model as torch_model
from whyserve.registry.loading import open_model

NETWORK = convolutions(nn.AvgPool2d)


class Shifted(nn.Module):
    def forward(self, x):
        return x.mean((2, 3)) + torch.arange(3.0)


@pytest.fixture(scope="module")
def cnn(lab):
    return lab.register(NETWORK, photos(), image=IMAGE)


def logits(image, network=NETWORK):
    return network(as_tensor(image)[None])[0].detach().numpy()


def explained(lab, model_id, image, **fields):
    return only(lab.explain(model_id, [instance(image)], outputs=["1"], **fields))


def test_superpixels_get_their_shapley_values(lab, cnn):
    photo, options = photos()[1], {"segments": 6, "absent": "black"}
    explanation, entry = explained(lab, cnn, photo, method="exact_shap", options=options)
    labels = unpacked(entry["segments"])
    seen = np.asarray(photo.resize((24, 24), Image.Resampling.BILINEAR))

    def worth(masks):
        return np.array([logits(Image.fromarray(seen * m[labels, None]))[1] for m in masks > 0])

    assert len(entry["parts"]) > 2
    truth = shapley_values(worth, len(entry["parts"]))
    np.testing.assert_allclose(values_of(entry), truth, atol=1e-5)
    assert explanation["exact"]


@pytest.mark.parametrize(
    ("method", "peer"), [("deeplift", DeepLift), ("integrated_gradients", IntegratedGradients)]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pixel_methods_agree_with_captum(lab, cnn, method, peer):
    _, entry = explained(lab, cnn, photos()[0], method=method, options={"reference": "zeros"})
    steps = {"n_steps": 48} if peer is IntegratedGradients else {}
    truth = peer(NETWORK).attribute(as_tensor(photos()[0])[None], target=1, **steps)
    np.testing.assert_allclose(by_pixel(entry), truth[0].sum(0).detach(), atol=2e-7)


def test_grad_cam_agrees_with_captum(lab, cnn):
    result = lab.explain(cnn, [instance(photos()[0])], method="grad_cam", outputs=["0", "1", "2"])
    drawn = 0
    for output in range(3):
        coarse = LayerGradCam(NETWORK, NETWORK[4]).attribute(
            as_tensor(photos()[0])[None], output, relu_attributions=True
        )
        truth = nn.functional.interpolate(coarse, (24, 24), mode="bilinear")[0, 0].detach().numpy()
        found = by_pixel(only(result, output)[1])
        np.testing.assert_allclose(found * truth.max(), truth * found.max(), atol=1e-9)
        drawn += found.any()
    assert drawn


@pytest.mark.parametrize("method", ["deeplift", "deep_shap"])
def test_pixels_add_up_through_max_pooling(lab, method):
    model_id = lab.register(network := convolutions(), photos(), image=IMAGE)
    explanation, entry = explained(lab, model_id, photos()[2], method=method)
    moved = logits(photos()[2], network)[1] - explanation["base_value"]
    assert by_pixel(entry).sum() == pytest.approx(moved, abs=1e-5)


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        *[(mode, "PNG") for mode in ("1", "L", "LA", "P", "RGBA")],
        *[("CMYK", "JPEG"), ("CMYK", "TIFF"), ("YCbCr", "TIFF"), ("P", "GIF"), ("P", "BMP")],
        *[("RGB", "WEBP"), ("RGB", "AVIF"), ("RGB", "PPM"), ("L", "PPM")],
    ],
)
def test_any_mode_gives_the_models_own_tensor(lab, cnn, mode, format):
    file = file_of(photos()[0].convert(mode), format)
    explanation, _ = explained(lab, cnn, file, method="deeplift")
    assert explanation["prediction"] == pytest.approx(logits(Image.open(io.BytesIO(file)))[1], 1e-5)


def with_a_clear_colour():
    image, viewed = ink()
    indexed = Image.fromarray(np.asarray(image)[..., 3] // 255).convert("P")
    indexed.putpalette([0, 0, 0] * 2)
    indexed.info["transparency"] = 0
    return indexed, viewed


def of_floats():
    return Image.fromarray(np.asarray(deep()[1], np.float32) / 255), deep()[1]


def of_signed_numbers():
    grey = np.array(deep()[1])
    grey[0, :2] = 0, 255
    return Image.fromarray(grey.astype(np.int32) * 8 - 1000), Image.fromarray(grey)


@pytest.mark.parametrize(
    ("make", "format", "warning"),
    [
        (deep, "PNG", "from 0 to 65535, were scaled"),
        (deep, "TIFF", "from 0 to 65535, were scaled"),
        (deep, "PPM", "from 0 to 65535, were scaled"),
        (of_floats, "TIFF", "from 0 to 1, were scaled"),
        (of_signed_numbers, "TIFF", "from -1000 to 1040, were scaled"),
        (ink, "PNG", "laid on white"),
        (lambda: (ink()[0].convert("LA"), ink()[1]), "PNG", "laid on white"),
        (lambda: ink("white", "black"), "TIFF", "laid on black"),
        (with_a_clear_colour, "PNG", "laid on white"),
        (with_a_clear_colour, "GIF", "laid on white"),
    ],
)
def test_a_network_sees_what_a_viewer_shows(lab, cnn, make, format, warning):
    image, viewed = make()
    for row, method in ((instance(file_of(image, format)), "deeplift"), (plain(image), "lime")):
        options = {"segments": 2, "samples": 32} if method == "lime" else {}
        result = lab.explain(cnn, [row], method=method, options=options, outputs=["1"])
        assert only(result)[0]["prediction"] == pytest.approx(logits(viewed)[1], 1e-5)
        assert warning in str(result["warnings"])


def test_the_spec_names_another_ground():
    explainer = Explainer(NETWORK, photos()[:2], image=IMAGE | {"ground": "black"})
    image, viewed = ink("red", "black")
    explanation, _ = only(explainer.explain(image, outputs=["1"]))
    assert explanation["prediction"] == pytest.approx(logits(viewed)[1], 1e-5)


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF", "MPO"])
def test_an_animation_gives_its_first_frame_and_a_warning(lab, cnn, format):
    file = file_of(photos()[0].copy(), format, save_all=True, append_images=[photos()[1].copy()])
    for row in (instance(file), plain(Image.open(io.BytesIO(file)))):
        result = lab.explain(cnn, [row], method="deeplift", outputs=["1"])
        first = logits(Image.open(io.BytesIO(file)))[1]
        assert only(result)[0]["prediction"] == pytest.approx(first, 1e-5)
        assert ("only the first" in str(result["warnings"])) == (format != "MPO")


def test_a_folder_gives_all_of_its_images(tmp_path):
    names = ["a.png", "b.BMP", "c.tiff", "d.gif", "e.jfif", "more/download", "more/f.jpg_large"]
    (tmp_path / "more").mkdir()
    for name in names:
        kind = None if "/" not in name else "JPEG"
        photos()[len(name) % 6].save(tmp_path / name, kind)
    (tmp_path / "labels.csv").write_text("file,label")
    (tmp_path / ".ipynb_checkpoints").mkdir()
    photos()[0].save(tmp_path / ".ipynb_checkpoints/a-checkpoint.png")
    explainer = Explainer(NETWORK, tmp_path, image=IMAGE)
    result = explainer.explain(tmp_path, method="deeplift", outputs=["1"])
    expected = [logits(Image.open(tmp_path / name))[1] for name in names]
    assert [e["prediction"] for e in result["explanations"]] == pytest.approx(expected, 1e-5)

    (tmp_path / "phone.HEIC").write_bytes(b"")
    with pytest.warns(DataWarning, match=r"Left out 1 of the images, such as phone\.HEIC"):
        assert len(image_paths(tmp_path)) == len(names)
    (tmp_path / "broken.png").write_text("<html>")
    with pytest.raises(InvalidInput, match=r"broken\.png"), pytest.warns(DataWarning):
        Explainer(NETWORK, tmp_path, image=IMAGE)


def test_images_come_in_any_container():
    images = [photo.resize((30, 20)) for photo in photos()[:2]]
    arrays, own = [*map(np.asarray, images)], [logits(image)[1] for image in images]
    explainer = Explainer(NETWORK, np.stack(arrays), image=IMAGE)
    grey, column = images[0].convert("L"), pd.Series(images, dtype=object)
    for given, expected in [
        (arrays[0], own[:1]),
        (np.asarray(grey), [logits(grey)[1]]),
        *((each, own) for each in (arrays, np.stack(arrays), tuple(images), column)),
        (pd.DataFrame({"image": column}), own),
    ]:
        result = explainer.explain(given, method="deeplift", outputs=["1"])
        assert [e["prediction"] for e in result["explanations"]] == pytest.approx(expected, 1e-5)
    with pytest.raises(InvalidInput, match="uint8"):
        explainer.explain(arrays[0] / 255)


def test_a_photograph_is_turned_upright(lab, cnn):
    (exif := Image.Exif())[0x0112] = 6  # to be turned a quarter, clockwise
    file = file_of(photos()[0], "JPEG", exif=exif)
    upright = Image.open(io.BytesIO(file)).rotate(-90, expand=True)
    explanation, _ = explained(lab, cnn, file, method="deeplift")
    assert explanation["prediction"] == pytest.approx(logits(upright)[1], 1e-5)
    assert explanation["prediction"] != pytest.approx(logits(photos()[0])[1], 1e-4)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (lambda: instance(Image.new("1", (6_000, 6_000))), "pixels"),
        (lambda: instance(Image.new("1", (20_000, 20_000))), "pixels"),
        (lambda: instance(Image.new("L", (3_000, 2))), "one side"),
        (lambda: instance(b"%PDF-1.7"), "PNG, JPEG, WebP"),
        (lambda: instance(file_of(photos()[0], "EPS")), "PNG, JPEG, WebP"),
        (lambda: instance(file_of(photos()[0])[:-400]), "can't be decoded"),
        (lambda: instance(file_of(Image.new("F", (9, 9), np.nan), "TIFF")), "finite"),
        (lambda: {"image": "photo.jpg"}, "never a URL or a path"),
        (lambda: {"image": {"b64": "*"}}, "PNG, JPEG, WebP"),
        (lambda: {"image": None}, "PNG, JPEG, WebP"),
    ],
)
def test_what_is_no_usable_image_is_refused(lab, cnn, given, cause):
    with pytest.raises(InvalidInput, match=cause):
        lab.explain(cnn, [given()])


def test_a_function_gets_whole_images(lab):
    def redness(images):
        return np.array([np.asarray(image)[..., 0].mean() for image in images])

    photo, options = photos()[1], {"absent": "black", "segments": 20}
    result = lab.explain(lab.register(redness, photos()), [instance(photo)], options=options)
    _, entry = only(result)
    reds = np.asarray(photo)[..., 0]
    truth = np.bincount(unpacked(entry["segments"]).ravel(), reds.ravel()) / reds.size
    np.testing.assert_allclose(values_of(entry), truth, atol=1e-8)


def test_an_onnx_network_takes_images_from_a_folder(lab, tmp_path):
    for at, photo in enumerate(photos()):
        photo.save(tmp_path / f"{at}.PNG")
    graph = """<ir_version: 10, opset_import: ["" : 18]>
        means (float[N, 3, 24, 24] x) => (float[N, 3] y)
        { m = GlobalAveragePool(x) y = Flatten(m) }"""
    model_id = lab.register(onnx.parser.parse_model(graph), tmp_path, image=IMAGE)
    result = lab.explain(model_id, [instance(photos()[0])], options={"segments": 4})
    predictions = [explanation["prediction"] for explanation in result["explanations"]]
    np.testing.assert_allclose(predictions, as_tensor(photos()[0]).mean((1, 2)), atol=1e-5)
    assert not lab.describe(model_id)["methods"]["grad_cam"]["usable"]


def test_a_network_must_say_how_images_become_its_tensor(lab):
    with pytest.raises(WhyserveError, match="becomes the tensor"):
        lab.register(NETWORK, photos())


@pytest.mark.parametrize("network", [NETWORK, Shifted()], ids=["layers", "a made tensor"])
def test_a_network_and_its_inputs_are_placed_on_the_device(lab, network, monkeypatch):
    """torch's `meta` device refuses to mix with the CPU, as a GPU does."""
    version = lab.registry.get(lab.register(network, photos(), image=IMAGE))
    monkeypatch.setattr(torch_model, "device", lambda: torch.device("meta"))
    images = open_model(version).images
    tensor = images.as_tensor(images.seen(as_b64(photos()[0])).pixels)
    scores = images.forward(tensor[None], "log_odds")
    assert (tensor.device.type, scores.device.type, scores.shape) == ("meta", "meta", (1, 3))


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_asking_for_a_gpu_that_is_not_there_is_a_clear_error():
    with pytest.raises(WhyserveError, match="--device is cuda:1, but torch finds"):
        device.check_device("cuda:1")
