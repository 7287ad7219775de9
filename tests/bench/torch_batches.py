"""Parses clicklog's files into batches of tensors, with the ids numbered from 0."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import torch
from torch import Tensor

COUNTS, IDS, BATCH = 13, 26, 1000


class Batch(NamedTuple):
    labels: Tensor  # A column for each head.
    ids: Tensor  # Flat, with repeats.
    inputs: tuple[Tensor, ...]  # What the net takes besides the ids' rows.


class Data(NamedTuple):
    train: list[Batch]
    test: list[Batch]
    keys: int


def read(paths: list[Path], text_columns: range) -> tuple[list[Any], list[slice], list[slice]]:
    """Returns the columns of both files together, and the batches of each."""
    options = {
        "read_options": pyarrow.csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
        "parse_options": pyarrow.csv.ParseOptions(delimiter="\t"),
        "convert_options": pyarrow.csv.ConvertOptions(
            column_types={f"f{column}": pa.string() for column in text_columns}
        ),
    }
    parts = [pyarrow.csv.read_csv(path, **options) for path in paths]
    table = pa.concat_tables(parts)
    train, test = (
        [slice(start, min(start + BATCH, end)) for start in range(begin, end, BATCH)]
        for begin, end in [(0, len(parts[0])), (len(parts[0]), len(table))]
    )
    return [column.combine_chunks() for column in table.columns], train, test


def number(id_spaces: list[Any]) -> tuple[list[Tensor], int]:
    """Returns each space's ids as rows of one table, and the number of its rows."""
    numbered, keys = [], 0
    for ids in id_spaces:
        encoded = ids.dictionary_encode()
        numbered.append(torch.tensor(encoded.indices.to_numpy(), dtype=torch.int64) + keys)
        keys += len(encoded.dictionary)
    return numbered, keys


def floats(columns: list[Any]) -> Tensor:
    return torch.tensor(np.stack([column.fill_null(0) for column in columns], 1)).float()


def parse_criteo(paths: list[Path]) -> Data:
    """The input is the counts. Any column after the ids is another label."""
    text = range(1 + COUNTS, 1 + COUNTS + IDS)
    columns, train, test = read(paths, text)
    labels = floats([columns[0], *columns[text.stop :]])
    counts = floats(columns[1 : text.start]).log1p()
    numbered, keys = number(columns[text.start : text.stop])
    ids = torch.stack(numbered, 1)

    def batch(rows: slice) -> Batch:
        return Batch(labels[rows], ids[rows].flatten(), (counts[rows],))

    return Data([*map(batch, train)], [*map(batch, test)], keys)


def parse_histories(paths: list[Path]) -> Data:
    """The ids are each row's user, item and category, and then each past item and its category.

    The inputs are each history's length, and for each past item its row and its age.
    """
    (label, user, *columns), train, test = read(paths, range(1, 6))
    lists = [pc.split_pattern(pc.if_else(pc.equal(c, ""), None, c), "|") for c in columns[2:]]
    shared = [
        pa.concat_arrays([c, past.flatten()]) for c, past in zip(columns, lists, strict=False)
    ]
    numbered, keys = number([user, *shared])
    singles = torch.stack([ids[: len(label)] for ids in numbered], 1)
    past = torch.stack([ids[len(label) :] for ids in numbered[1:]], 1)
    labels, offsets = floats([label]), torch.tensor(lists[0].offsets.to_numpy()).long()

    def batch(rows: slice) -> Batch:
        bounds = offsets[rows.start : rows.stop + 1]
        lengths = bounds.diff()
        owners = torch.repeat_interleave(lengths)
        ages = bounds[1:][owners] - 1 - torch.arange(bounds[0], bounds[-1])
        ids = torch.cat([singles[rows].flatten(), past[bounds[0] : bounds[-1]].flatten()])
        return Batch(labels[rows], ids, (lengths, owners, ages))

    return Data([*map(batch, train)], [*map(batch, test)], keys)


def load(train: Path, test: Path, histories: bool) -> Data:
    """Keeps what it has parsed beside the training file."""
    parsed = train.with_suffix(f".{test.stem}.pt")
    if not parsed.exists():
        unfinished = parsed.with_suffix(".unfinished")
        torch.save((parse_histories if histories else parse_criteo)([train, test]), unfinished)
        unfinished.rename(parsed)
    with torch.serialization.safe_globals([Data, Batch]):
        data: Data = torch.load(parsed)
    return data
