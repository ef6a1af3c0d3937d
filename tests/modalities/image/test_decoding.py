import base64
import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

from whyserve.core.errors import InvalidInput
from whyserve.modalities.image import parse

PEAK = """
import sys, psutil, webp, PIL.ImageOps
from pathlib import Path
from whyserve.modalities.image.conversion import Conversion
from whyserve.modalities.image.parse import checked
text = Path(sys.argv[1]).read_text()
before = psutil.Process().memory_info().rss
assert checked({"b64": text}) is text and Conversion().open(text)[0].size == (5000, 5000)
print(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 - before)
"""


def b64(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return base64.b64encode(file.getvalue()).decode()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("channels", [3, 4])
def test_a_large_webp_has_the_pixels_that_pillow_gives(monkeypatch, lossless, channels):
    monkeypatch.setattr(parse, "MAX_ANIMATED_WEBP_PIXELS", 100)
    pixels = np.random.default_rng(0).integers(256, size=(33, 50, channels), dtype=np.uint8)
    text = b64(Image.fromarray(pixels), "WEBP", lossless=lossless, exif=turned())
    own = ImageOps.exif_transpose(Image.open(io.BytesIO(base64.b64decode(text))))
    assert own.size == (33, 50)
    np.testing.assert_array_equal(parse.decoded(text), own)
    with pytest.raises(InvalidInput, match="can't be decoded"):
        parse.decoded(text[:400])


def test_a_large_animation_is_refused_from_its_header(monkeypatch):
    monkeypatch.setattr(parse, "MAX_ANIMATED_WEBP_PIXELS", 100)
    first, second = (Image.new("RGB", (20, 20), colour) for colour in ("red", "blue"))
    with pytest.raises(ValueError, match="animated WebP is limited"):
        parse.checked({"b64": b64(first, "WEBP", save_all=True, append_images=[second])})


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.parametrize("kind", ["WEBP", "PNG"])
def test_the_largest_image_is_decoded_within_a_requests_memory(tmp_path, kind):
    image = Image.new("RGB", (5000, 5000), "teal")
    (path := tmp_path / "image").write_text(
        b64(image, kind, method=0, compress_level=1, exif=turned())
    )
    peak = subprocess.run([sys.executable, "-c", PEAK, path], capture_output=True, check=True)
    assert int(peak.stdout) < 230e6
