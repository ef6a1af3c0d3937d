import pickle

import numpy as np

from whyserve.core.batch import Batch, text_code
from whyserve.core.columns import Column
from whyserve.core.schema import Schema
from whyserve.modalities import modality_of, parse_rows
from whyserve.modalities.vocabulary import OutOfVocabulary

SCHEMA = Schema((Column("age", "number", "float64"), Column("city", "text", "str", ("Oslo",))))
ROWS = [
    {"age": age, "city": city}
    for age, city in zip([-1.0, 2.5, None, 4.0, 5.0, 6.0], [*"abcd", "Oslo", None], strict=True)
]


def test_taken_rows_hold_nothing_of_the_others():
    batch = parse_rows(SCHEMA, ROWS)
    for which in (slice(1, 2), [1], np.arange(6) == 1):
        taken = batch.take(which)
        assert taken.texts == {text_code("b"): "b"}
        assert not np.shares_memory(taken.values, batch.values)


def test_a_batch_is_the_same_after_cutting_joining_and_pickling():
    whole = parse_rows(SCHEMA, ROWS)
    joined = pickle.loads(pickle.dumps(Batch.concat([whole.take([at]) for at in range(6)])))
    assert modality_of(SCHEMA).show(joined) == ROWS
    assert joined.digests == [parse_rows(SCHEMA, [row]).digests[0] for row in ROWS]
    assert len(set(joined.digests)) == len(ROWS)


def test_two_texts_with_one_code_have_two_digests():
    first, second = (Batch(np.array([[-7.0]]), {-7: text}) for text in "ab")
    assert first.digests != second.digests


def test_the_warnings_of_parts_add_up_to_those_of_the_whole():
    whole = parse_rows(SCHEMA, ROWS)
    parts = [OutOfVocabulary.of(SCHEMA, whole.take([at])) for at in range(6)]
    (warning,) = OutOfVocabulary.of(SCHEMA, whole).warnings()
    assert sum(parts, OutOfVocabulary()).warnings() == [warning]
    assert parts[0].warnings() == ["Column 'city' has values not seen at registration: 'a'."]
