from tests.modalities.example import Example
from tests.modalities.models import IMAGE, convolutions, instance, photos

EXAMPLES = {
    "image": Example(
        lambda: {"model": convolutions(), "data": photos() * 2, "image": IMAGE},
        lambda: [instance(photo) for photo in photos()[:5]],
        [
            "kernel_shap",
            "lime",
            "leave_one_out",
            "deep_shap",
            "deeplift",
            "integrated_gradients",
            "grad_cam",
        ],
        {"kernel_shap": {"segments": 16}},
    )
}
