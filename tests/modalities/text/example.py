from functools import cache

from tests.modalities.example import Example
from whyserve.demo.reviews import reviews

registration = cache(reviews)

EXAMPLES = {
    "text": Example(
        registration,
        lambda: [{"text": text} for text in registration()["data"][:5]],
        ["kernel_shap", "lime", "leave_one_out", "permutation"],
    )
}
