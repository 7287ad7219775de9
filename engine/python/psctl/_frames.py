"""Makes Arrow data of the frames that users have, and stores it for the command.

pyarrow is imported only when it is needed, because Debian 12 has no package of it.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from psctl._arguments import PathOrUrl, absolute
from psctl._errors import Error, UsageError

# Trainers divide a file by row groups, and a reader may keep one in memory.
_ROWS_IN_GROUP = 1 << 17


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class PandasFrame(Protocol):
    """Older versions of pandas, and its type stubs, have no __arrow_c_stream__."""

    @property
    def iloc(self) -> Any: ...


Frame: TypeAlias = ArrowStream | PandasFrame | Mapping[str, Any]
Data: TypeAlias = Frame | PathOrUrl | Sequence[Frame | PathOrUrl]


def _is_from(library: str, kind: str, value: object) -> bool:
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], kind))


def _cell_text(value: Any) -> str | None:
    pandas = sys.modules.get("pandas")
    if value is None or (pandas and pandas.isna(value) is True):
        return None
    return str(value.tolist() if hasattr(value, "tolist") else value)


def _is_pandas_own(kind: Any) -> bool:
    """Arrow holds pandas' periods and intervals as numbers that mean nothing outside pandas."""
    import pyarrow

    values = kind.value_type if pyarrow.types.is_dictionary(kind) else kind
    return bool(getattr(values, "extension_name", "").startswith("pandas."))


def _without_polars_own(values: Any) -> Any:
    """Arrow has no integers of 128 bits, so a Polars frame or series gets their text."""
    polars = sys.modules["polars"]
    wide = [getattr(polars, name) for name in ("Int128", "UInt128") if hasattr(polars, name)]
    if isinstance(values, polars.Series):
        return values.cast(polars.String) if values.dtype in wide else values
    return values.cast(
        {name: polars.String for name, kind in values.schema.items() if kind in wide}
    )


def to_column(name: str, values: Any) -> Any:
    """Returns a pyarrow.Array or ChunkedArray."""
    import pyarrow

    if isinstance(values, pyarrow.Array | pyarrow.ChunkedArray):
        return values
    if _is_from("polars", "Series", values):
        return _without_polars_own(values).to_arrow()
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise UsageError(f"{name}: expected a list of values, not a {type(values).__name__}")
    if getattr(values, "ndim", 1) > 1:
        values = list(values)
    with contextlib.suppress(pyarrow.ArrowException, OverflowError, TypeError):
        column = pyarrow.array(values, from_pandas=True)
        if not _is_pandas_own(column.type):
            return column
    # Its values may have several types, as when read_csv finds both numbers and words in a column.
    # Each is then the cell that a CSV file would hold.
    return pyarrow.array(map(_cell_text, values), pyarrow.large_string())


def _pandas_columns(frame: Any) -> list[tuple[str, Any]]:
    columns = [(str(name), values) for name, values in frame.items()]
    names = {name for name, _ in columns}
    for level, name in enumerate(frame.index.names):
        if name is not None and str(name) not in names:
            columns.append((str(name), frame.index.get_level_values(level)))
    return columns


def to_stream(frame: Frame, is_wanted: Callable[[str], bool] = lambda name: True) -> ArrowStream:
    """Columns that are not wanted may be left out, to save converting them."""
    if _is_from("pandas", "DataFrame", frame):
        columns = _pandas_columns(frame)
    elif isinstance(frame, Mapping):
        columns = [(str(name), values) for name, values in frame.items()]
    elif _is_from("polars", "DataFrame", frame):
        return _without_polars_own(frame)  # type: ignore[no-any-return]
    elif hasattr(frame, "__arrow_c_stream__") and not _is_from("pandas", "Series", frame):
        return frame  # type: ignore[return-value]
    else:
        raise TypeError(
            "expected a pandas or Polars DataFrame, an Arrow table or a dict of columns, "
            f"not a {type(frame).__name__}"
        )
    import pyarrow

    # The others keep their names, from which an error suggests the one that was misspelt.
    arrays = [
        to_column(f"column {name!r}", values) if is_wanted(name) else None
        for name, values in columns
    ]
    lengths = {len(array) for array in arrays if array is not None}
    if len(lengths) > 1:
        raise UsageError(f"frame: its columns have from {min(lengths)} to {max(lengths)} rows")
    unused = pyarrow.nulls(max(lengths, default=0))
    table: ArrowStream = pyarrow.Table.from_arrays(
        [unused if array is None else array for array in arrays], [name for name, _ in columns]
    )
    return table


def _write_parquet(frame: Any, path: Path) -> None:
    """The bytes depend only on the frame's columns, and on the version of pyarrow."""
    import pyarrow
    import pyarrow.parquet

    # Polars then gives plain strings, not the views that older versions of pyarrow cannot write.
    stream: Any = to_stream(frame)
    if _is_from("polars", "DataFrame", stream):
        stream = stream.to_arrow()
    try:
        table = pyarrow.table(stream).replace_schema_metadata()
        with open(path, "xb") as file, pyarrow.parquet.ParquetWriter(file, table.schema) as writer:
            for first in range(0, len(table), _ROWS_IN_GROUP):
                writer.write_table(table.slice(first, _ROWS_IN_GROUP).combine_chunks())
    except pyarrow.ArrowException as error:
        raise Error(f"frame: it cannot be stored as Parquet: {error}") from error


def parts_of(data: Data) -> Sequence[Any]:
    return data if isinstance(data, list | tuple) else [data]


class FrameFolder:
    """Stores frames as Parquet files that are named after their contents. psctl knows a run's files
    by their names, so the same frame resumes a run, and any other frame is refused."""

    def __init__(self, path: Path, durable: bool) -> None:
        self._path = path
        self._durable = durable
        self.added: list[Path] = []  # The files that were not there before.

    def paths(self, data: Data) -> list[str]:
        # psctl lets a run's earlier files go, so each name also depends on the frames before it.
        digest = hashlib.sha256()
        return [
            absolute(part) if isinstance(part, str | os.PathLike) else self._store(part, digest)
            for part in parts_of(data)
        ]

    def _store(self, frame: Any, digest: "hashlib._Hash") -> str:
        self._path.mkdir(parents=True, exist_ok=True)
        unfinished = self._path / f"{uuid.uuid4().hex}.tmp"
        try:
            _write_parquet(frame, unfinished)
            with open(unfinished, "rb") as file:
                name = hashlib.file_digest(file, lambda: digest).hexdigest()[:24]
                if self._durable:
                    os.fsync(file)
            path = self._path / f"{name}.parquet"
            # A trainer that is reading the file would take a new copy for a change.
            if not path.exists():
                unfinished.rename(path)
                self.added.append(path)
            return str(path)
        finally:
            unfinished.unlink(missing_ok=True)


@contextlib.contextmanager
def temporary_paths(data: Data) -> Iterator[list[str]]:
    """The files of `data`, for as long as the block runs."""
    with tempfile.TemporaryDirectory(prefix="psctl-") as directory:
        folder = FrameFolder(Path(directory), durable=False)
        try:
            yield folder.paths(data)
        except Error as error:
            for path in folder.added:
                error.args = (str(error).replace(str(path), "frame"),)
            raise
