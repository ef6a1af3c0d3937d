"""The manual's examples that download a model."""

import pytest

from tests.support.manual import PAGES, examples_of, run_examples
from tests.support.servers import Server


def downloading(page):
    """The first such example, and the examples after it, which may use its variables."""
    examples = examples_of(page)
    return next((examples[at:] for at, each in enumerate(examples) if each.downloads), [])


@pytest.mark.parametrize("page", [*filter(downloading, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    examples = downloading(page)
    if any("Client(" in each.code or each.language == "sh" for each in examples):
        with Server(tmp_path / "registry") as server:
            run_examples(examples, tmp_path, server)
    else:
        run_examples(examples, tmp_path)
