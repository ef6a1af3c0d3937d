"""Tables of accounts with columns of awkward types, and how to compare wide tables."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa

from tests.support.data import credit

KEEP = ["branch", "opened", "seen", "owed", "tags", "Age"]


def accounts(count):
    rows = credit()[0].sample(count, replace=True, random_state=0)
    own = {
        "key": 2**62 + np.arange(count),
        "branch": pa.array((["007", "=cmd"] * count)[:count]).dictionary_encode(),
        "opened": ([dt.date(9999, 12, 31), None] * count)[:count],
        "seen": pa.array(np.arange(count), pa.timestamp("ns", "Asia/Tokyo")),
        "owed": [Decimal("12345678901234567890.12")] * count,
        "tags": [["a", str(at)] for at in range(count)],
    }
    return pa.table({name: pa.array(rows[name]) for name in rows} | own)


def assert_same(found, expected):
    assert found.schema.equals(expected.schema)
    for name, column in zip(expected.column_names, expected.columns, strict=True):
        if pa.types.is_floating(column.type):
            np.testing.assert_allclose(found[name], column, atol=1e-9, err_msg=name)
        else:
            assert found[name].to_pylist() == column.to_pylist(), name
