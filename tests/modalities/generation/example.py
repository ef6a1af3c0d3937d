from tests.modalities.example import Example
from tests.modalities.generation.models import ROW, SOURCES, tiny

ROWS = [ROW | {"sources": SOURCES[:count]} for count in (3, 1, 2, 0, 4)]

EXAMPLES = {
    "generation": Example(
        lambda: {"model": tiny(), "data": ROWS},
        lambda: ROWS,
        ["exact_shap", "kernel_shap", "leave_one_out"],
    )
}
