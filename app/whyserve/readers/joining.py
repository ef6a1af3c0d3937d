"""A folder of Parquet files as one file, for an upload."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from whyserve.core.kept import common_schema, conformed
from whyserve.core.parquet_folders import Partition, partitions, walk
from whyserve.readers.parquet import open_parquet


def join_files(folder: Path, joined: BinaryIO) -> None:
    """Write a folder's rows as one file, with its partitions as columns."""
    files = partitions(walk(folder))

    def tables(name: str, partition: Partition) -> Iterator[pa.Table]:
        with open_parquet(folder / name, name) as file:
            for batch in chain([file.schema_arrow.empty_table()], file.iter_batches()):
                table = pa.table(batch)
                for key in partition.keys() - set(table.column_names):
                    table = table.append_column(key, pa.repeat(partition[key], len(table)))
                yield table

    schema = common_schema([next(tables(*each)).schema for each in files.items()])
    with pq.ParquetWriter(joined, schema) as writer:
        for table in filter(len, chain.from_iterable(map(tables, files, files.values()))):
            writer.write_table(conformed(table, schema))
