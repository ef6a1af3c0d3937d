"""Published models, downloaded from Hugging Face."""

import base64
import io

import skimage.data
import timm
import transformers
from PIL import Image

SENTENCES = [
    "A gorgeous and witty film, though the last act drags "
    "and the ending feels a little too neat for its own good.",
    "The plot is a tedious mess, and not even a charming cast "
    "can rescue it from two hours of dull talk.",
    "I expected nothing and came out delighted: warm, funny, "
    "and beautifully shot from the first scene to the last.",
]


def distilbert():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    return transformers.pipeline("text-classification", name, device="cpu")


def resnet():
    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()


def vit():
    return transformers.pipeline(
        "image-classification", "google/vit-base-patch16-224", device="cpu"
    )


def photos():
    """scikit-image's own: a cat, a cup of coffee and a rocket."""
    return [Image.fromarray(getattr(skimage.data, name)()) for name in ("cat", "coffee", "rocket")]


def instance(picture):
    picture.save(file := io.BytesIO(), "PNG")
    return {"image": {"b64": base64.b64encode(file.getvalue()).decode()}}
