"""Open a stored network, with no download and none of its own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from huggingface_hub import constants

SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


@contextmanager
def quietly() -> Iterator[None]:
    """Silence transformers' progress bars and advice, which would go into our log."""
    logging: Any = transformers.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def open_network(folder: Path, head: str) -> Any:
    """`head` ends the name of an automatic class, as `CausalLM` does."""
    kind = getattr(transformers, f"AutoModelFor{head}")
    # Importing GPT-Neo's module would otherwise fetch an attention kernel, and run it.
    with patch.object(constants, "HF_HUB_OFFLINE", True):
        network, found = kind.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **SAFELY
        )
    if found["missing_keys"]:  # they would be filled at random
        raise ValueError(f"the weights lack {min(found['missing_keys'])}")
    return network.eval().requires_grad_(False)
