"""Small text and image models, built on the spot."""

import base64
import io
from functools import cache

import numpy as np
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import nn

from whyserve.demo.reviews import reviews

IMAGE = {"size": [24, 24], "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.25]}
WINDOW = 24


@cache
def corpus():
    given = reviews()
    return list(given["data"])[:300], np.asarray(given["labels"])[:300]


def bag_of_words(**options):
    return make_pipeline(TfidfVectorizer(**options), LogisticRegression(C=10)).fit(*corpus())


def text_pipeline():
    """Any word can be spelled, so rare ones come in several tokens."""
    letters = "abcdefghijklmnopqrstuvwxyz.,!'"
    common = ["the", "is", "was", "lovely", "slow", "awful", "screen", "and"]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *common, *letters]
    tokens += [f"##{letter}" for letter in letters]
    core = Tokenizer(models.WordPiece({t: at for at, t in enumerate(tokens)}, unk_token="[UNK]"))
    core.normalizer = normalizers.BertNormalizer()
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    core.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        model_max_length=WINDOW,
        **{f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")},
    )
    config = transformers.BertConfig(vocab_size=len(tokens), **_SMALL)
    torch.manual_seed(0)
    network = transformers.BertForSequenceClassification(config).eval()
    return transformers.pipeline(
        "text-classification", network, tokenizer=tokenizer, device="cpu", truncation=True
    )


def image_pipeline():
    torch.manual_seed(0)
    config = transformers.ViTConfig(image_size=24, patch_size=6, **_SMALL)
    network = transformers.ViTForImageClassification(config).eval()
    reader = transformers.ViTImageProcessorPil(size={"height": 24, "width": 24})
    return transformers.pipeline(
        "image-classification", network, image_processor=reader, device="cpu"
    )


_SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "initializer_range": 0.3,
    "id2label": {0: "bad", 1: "good"},
}


def convolutions(pool=nn.MaxPool2d):
    torch.manual_seed(0)
    features = [nn.Conv2d(3, 6, 3, padding=1), nn.ReLU(), pool(2), nn.Conv2d(6, 8, 3), nn.ReLU()]
    return nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)).eval()


@cache
def photos():
    """Cuts from scikit-learn's two photographs."""
    whole = [load_sample_image(name) for name in ("china.jpg", "flower.jpg")]
    return [Image.fromarray(each[at:400:8, at::12]) for at in (0, 60, 120) for each in whole]


def ink(colour="black", ground="white"):
    """A stroke that is all in the transparency, and what a viewer shows of it."""
    alpha = np.zeros((30, 40), np.uint8)
    alpha[10:14, 5:23] = 255
    (image := Image.new("RGB", (40, 30), colour)).putalpha(Image.fromarray(alpha))
    return image, Image.alpha_composite(Image.new("RGBA", (40, 30), ground), image).convert("RGB")


def deep():
    """A grey photograph of 16 bits, and the same of 8."""
    grey = photos()[0].convert("L")
    return Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), grey


def as_tensor(image):
    pixels = np.asarray(image.convert("RGB").resize((24, 24), Image.Resampling.BILINEAR)) / 255
    return torch.tensor((pixels - IMAGE["mean"]) / IMAGE["std"]).permute(2, 0, 1).float()


def file_of(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def instance(image):
    data = image if isinstance(image, bytes) else file_of(image)
    return {"image": {"b64": base64.b64encode(data).decode()}}


def only(result, at=0):
    """An explanation, and the attribution to its one column."""
    explanation = result["explanations"][at]
    (entry,) = explanation["attributions"]
    return explanation, entry


def values_of(entry, field="attribution"):
    return np.array([part[field] for part in entry["parts"]])
