"""The log's promise, on SQLite and a folder. tests/integration has it on PostgreSQL and S3."""

from functools import partial

from tests.decisions.searching import files_in
from tests.decisions.story import MODEL_OF, tell
from whyserve.methods import METHODS
from whyserve.results import KINDS
from whyserve.results.kind import RowKind


def test_the_story_has_every_row_method_that_needs_no_torch():
    of_rows = {name for name, m in METHODS.items() if isinstance(KINDS[m.result_kind], RowKind)}
    assert of_rows - set(MODEL_OF) == {"senet_gates", "grad_cam"}


def test_nothing_is_lost_and_nothing_erased_remains(tmp_path):
    tell(tmp_path, partial(files_in, tmp_path), seed=0)


def test_the_same_holds_with_redis(tmp_path, redis_server):
    tell(tmp_path, partial(files_in, tmp_path), seed=1, redis=redis_server)
