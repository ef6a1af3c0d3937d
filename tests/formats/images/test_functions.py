import io
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms, ImageOps

from tests.formats.images.sweep import check_against_brute_force
from tests.modalities.models import (
    as_tensor,
    convolutions,
    deep,
    file_of,
    ink,
    only,
    photos,
    values_of,
)
from whyserve import Explainer, InvalidInput
from whyserve.core.arrays import unpacked

FEW = {"method": "exact_shap", "options": {"segments": 4, "absent": "black"}}


def laying_on(ground):
    def brightness(images):
        grounds = (Image.new("RGBA", image.size, ground) for image in images)
        laid = map(Image.alpha_composite, grounds, (image.convert("RGBA") for image in images))
        return [np.mean(image.convert("L")) / 255 for image in laid]

    return brightness


def top_left(images):
    return [np.asarray(image.convert("RGB"))[:9, :9].mean() / 255 for image in images]


def answer(explainer, image):
    result = explainer.explain(image, **FEW)
    return only(result)[0]["prediction"], str(result["warnings"] or "")


def on_its_side(image):
    (exif := Image.Exif())[0x0112] = 6
    return Image.open(io.BytesIO(file_of(image, "JPEG", exif=exif)))


@pytest.mark.parametrize("data", [photos()[:2], [ink()[0]] * 2], ids=["opaque", "transparent"])
@pytest.mark.parametrize(("ground", "expected"), [("white", 0.94), ("#808080", 0.94 * 128 / 255)])
def test_a_function_that_lays_an_image_on_a_ground_gets_the_transparency(data, ground, expected):
    assert answer(Explainer(laying_on(ground), data), ink()[0]) == (pytest.approx(expected), "")


def test_a_masked_region_is_opaque_black():
    image, viewed = ink("blue")
    _, entry = only(Explainer(laying_on("white"), photos()[:2]).explain(image, **FEW))
    light = np.asarray(viewed.convert("L")) / 255
    truth = np.bincount(unpacked(entry["segments"]).ravel(), light.ravel()) / light.size
    np.testing.assert_allclose(values_of(entry), truth, atol=1e-12)


def test_modes_that_the_data_lacks_are_put_in_its_mode():
    def redness(images):  # of a grey or a palette image, this would be the first column
        return [np.asarray(image)[..., 0].mean() for image in images]

    explainer, palette = Explainer(redness, photos()[:2]), photos()[0].convert("P")
    assert answer(explainer, palette) == (pytest.approx(redness([palette.convert("RGB")])[0]), "")
    image, grey = deep()
    for given, warning in ((grey, "answers otherwise for an image in mode L"), (image, "scaled")):
        prediction, warnings = answer(explainer, given)
        assert prediction == pytest.approx(np.mean(grey))
        assert warning in warnings


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGBA", "CMYK", "YCbCr", "I;16", "I", "F"])
def test_a_function_gets_the_mode_of_its_data(mode):
    def total(images):
        assert {image.mode for image in images} == {mode}
        return [np.asarray(image, float).sum() for image in images]

    image = (deep()[0] if mode[0] in "IF" else photos()[0]).convert(mode)
    explainer = Explainer(total, [image, image.rotate(180)])
    explanation, entry = only(result := explainer.explain(image, **FEW))
    assert explanation["prediction"] == total([image])[0]
    assert len(entry["parts"]) > 1
    assert not result["warnings"]
    assert np.isfinite(answer(explainer, photos()[1])[0])


@pytest.mark.parametrize(
    "form",
    [
        lambda image: np.asarray(image),
        lambda image: np.asarray(image.convert("RGBA")),
        lambda image: np.asarray(image.convert("L")),
        lambda image: np.asarray(image.convert("L"))[..., None],
        lambda image: np.asarray(image.convert("L")).astype(np.uint16) * 16,
    ],
)
def test_a_function_gets_arrays_of_its_datas_shape_and_type(form):
    data = [form(photo) for photo in photos()[:2]]

    def weighted(arrays):
        stack = np.stack(arrays)
        assert (stack.shape[3:], stack.dtype) == (data[0].shape[2:], data[0].dtype)
        return stack[:, :9].reshape(len(stack), -1).mean(axis=1)

    assert answer(Explainer(weighted, data), data[1]) == (weighted(data)[1], "")


@pytest.mark.parametrize("form", [str, Path, bytes])
def test_a_function_that_opens_files_gets_files(tmp_path, form):
    def opening(files):
        assert all(isinstance(file, form) for file in files)
        return top_left([Image.open(io.BytesIO(f) if form is bytes else f) for f in files])

    photos()[0].save(first := tmp_path / "first.jpg")
    (exif := Image.Exif())[0x0112] = 6
    photos()[1].save(second := tmp_path / "second.jpg", exif=exif)
    first, second = (path.read_bytes() if form is bytes else form(path) for path in (first, second))
    assert answer(Explainer(opening, [first]), second) == (opening([second])[0], "")


def test_a_function_of_opened_images_takes_a_folder(tmp_path):
    for photo, name in zip(photos(), ("a.gif", "b.jpg"), strict=False):
        photo.save(tmp_path / name)
    explainer = Explainer(lambda images: [np.asarray(i)[:, :, 2].mean() for i in images], tmp_path)
    blue = np.asarray(Image.open(tmp_path / "a.gif").convert("RGB"))[..., 2].mean()
    assert answer(explainer, tmp_path / "a.gif") == (pytest.approx(blue), "")


def test_an_image_on_its_side_is_turned_unless_the_data_came_that_way():
    image = on_its_side(photos()[0])
    assert answer(Explainer(top_left, [image]), image) == (top_left([image])[0], "")
    prediction, warnings = answer(Explainer(top_left, photos()[:2]), image)
    assert prediction == top_left([ImageOps.exif_transpose(image)])[0] != top_left([image])[0]
    assert "turned upright" in warnings


def test_a_function_that_only_converts_to_rgb_is_not_explained_on_a_blank():
    explainer = Explainer(top_left, [deep()[0], ink()[0], photos()[0]])
    for (image, viewed), warning in ((deep(), "scaled"), (ink(), "would have seen a blank")):
        prediction, warnings = answer(explainer, image)
        assert prediction == top_left([viewed])[0]
        assert warning in warnings


def test_a_function_gets_the_colour_profile():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    explainer = Explainer(lambda all: [len(i.info.get("icc_profile", "")) for i in all], photos())
    file = file_of(photos()[0], "JPEG", icc_profile=profile)
    for image in (file, Image.open(io.BytesIO(file))):
        assert answer(explainer, image)[0] == len(profile)


def test_a_function_of_one_large_size_is_registered():
    def weighted(images):
        return np.stack(images).reshape(len(images), -1) @ np.linspace(0, 1e-6, 500 * 480 * 3)

    data = [photo.resize((500, 480), Image.Resampling.BICUBIC) for photo in photos()[:2]]
    explainer = Explainer(weighted, data)
    assert answer(explainer, data[0]) == (pytest.approx(weighted(data)[0]), "")
    assert "only 500 by 480 pixels" in answer(explainer, photos()[0])[1]


@pytest.mark.parametrize(
    ("function", "make", "cause"),
    [
        (lambda all: [np.mean(i) for i in all], lambda image: image.convert("P"), "palette"),
        (lambda all: [i.format == "JPEG" for i in all], on_its_side, "name or format"),
    ],
)
def test_a_function_that_reads_what_cannot_be_served_is_refused(function, make, cause):
    with pytest.raises(InvalidInput, match=cause):
        Explainer(function, [make(photos()[0])])


def centred(image):
    """A transform that no `image` spec describes: BGR, padded, and with no scaling to 1."""
    padded = ImageOps.pad(image.convert("RGB"), (24, 24), color="grey")
    return torch.tensor(np.asarray(padded)[..., ::-1] - [104.0, 117, 124]).permute(2, 0, 1).float()


@pytest.mark.parametrize("transform", [as_tensor, centred])
def test_a_network_is_served_behind_its_owners_transform(transform):
    network = convolutions()
    explainer = Explainer(network, photos()[:2], transform=transform, task="classification")

    def score(batch):
        return network(batch)[:, 1]

    for image in (photos()[0].resize((70, 31)), photos()[1].convert("L")):
        check_against_brute_force(explainer, image, transform, score, "1", "margin")
    explanation, _ = only(explainer.explain(photos()[2], outputs=["1"], method="deeplift"))
    assert explanation["residual"] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda image: as_tensor(image).flatten(), "not one or three planes"),
        (lambda image: as_tensor(image) + torch.rand(1), "It is random"),
        (lambda image: torch.tensor(np.array(image)).permute(2, 0, 1), "the same size"),
    ],
)
def test_a_transform_that_cannot_be_served_is_refused(transform, cause):
    with pytest.raises(InvalidInput, match=cause):
        Explainer(convolutions(), photos()[::2], transform=transform)
