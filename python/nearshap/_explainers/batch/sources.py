"""Streams the rows of a Parquet or CSV file."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Protocol

import pyarrow as pa
from pyarrow import compute, csv, dataset, parquet

from nearshap._data import Background
from nearshap._data.kept import features_among
from nearshap._data.labels import listed

# The bytes that are read at a time. Chosen: far more than any line holds, and little memory.
_BLOCK_BYTES = 1 << 20
# What pandas reads as a missing cell, and Arrow does not.
_MORE_MISSING = ("None", "<NA>")
_MISSING = (*csv.ConvertOptions().null_values, *_MORE_MISSING)


class Source(Protocol):
    """A file's `features` are the columns to explain."""

    features: list[Hashable]

    def count(self) -> int:
        """About how many rows it has."""

    def tables(self) -> Iterator[pa.Table]:
        """Its features and kept columns, in pieces of any size. There is at least one."""


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".parquet", ".pq", ".parq")


def open_source(path: Path, keys: list[Hashable], background: Background, separator: str) -> Source:
    path.stat()  # for the usual OSError
    with _naming(path, separator):
        return (
            _Parquet(path, keys, background)
            if is_parquet(path)
            else _Csv(path, keys, background, separator)
        )


def csv_advice(separator: str) -> str:
    return (
        "A CSV file must be UTF-8 text whose first line is the header, with no title above it, and "
        f"whose cells are parted by {separator!r}. For another separator, such as ';', pass "
        "separator= or --separator"
    )


@contextmanager
def _naming(path: Path, separator: str = ",") -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, UnicodeDecodeError) as error:
        advice = "" if is_parquet(path) else f". {csv_advice(separator)}"
        raise ValueError(f"cannot read {str(path)!r}: {error}{advice}") from None


class _Parquet:
    """A file, or a folder of them in the order of their names."""

    def __init__(self, path: Path, keys: list[Hashable], background: Background) -> None:
        self._path, self._whole = path, dataset.dataset(path, format="parquet", partitioning="hive")
        if not self._whole.files:
            raise ValueError(f"the folder {str(path)!r} holds no Parquet file")
        indexes = (self._whole.schema.pandas_metadata or {}).get("index_columns", [])
        names = [name for name in self._whole.schema.names if name not in indexes or name in keys]
        self.features = features_among(names, keys, background)
        self._columns = list(dict.fromkeys([*keys, *self.features]))

    def count(self) -> int:
        return int(self._whole.count_rows())

    def tables(self) -> Iterator[pa.Table]:
        schema = pa.schema([self._whole.schema.field(name) for name in self._columns])
        yield schema.empty_table()
        for piece in sorted(self._whole.get_fragments(), key=lambda piece: piece.path):
            # Those of a folder's name, such as "month=5". Arrow's own scan would read far ahead.
            fixed = dataset.get_partition_keys(piece.partition_expression)
            stored = [name for name in self._columns if name not in fixed]
            with (
                _naming(Path(piece.path)),
                parquet.ParquetFile(piece.path, buffer_size=_BLOCK_BYTES, pre_buffer=False) as file,
            ):
                if absent := [name for name in stored if name not in file.schema_arrow.names]:
                    raise ValueError(f"{piece.path!r} lacks the columns {listed(absent)}")
                for batch in file.iter_batches(columns=stored):
                    cells = [
                        pa.repeat(fixed[name], len(batch)) if name in fixed else batch[name]
                        for name in self._columns
                    ]
                    yield pa.table(cells, names=schema.names).cast(schema)


class _Csv:
    """Features are read into the background's types, and other columns as text."""

    def __init__(
        self, path: Path, keys: list[Hashable], background: Background, separator: str
    ) -> None:
        self._path, self._separator = path, separator
        self._layout = csv.ParseOptions(delimiter=separator, newlines_in_values=True)
        self._reading = csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES)  # names lines
        with csv.open_csv(path, self._reading, self._layout) as first:
            names = first.schema.names
        by_name = background.rows.labels is not None
        wanted = [*keys, *(background.column_names if by_name else ())]
        absent = [name for name in wanted if name not in names]
        self.features = [] if absent else features_among(names, keys, background)
        if absent or len(self.features) != background.rows.width:
            fault = (
                f"lacks {listed(absent)}"
                if absent
                else f"should have {background.rows.width} features"
            )
            raise ValueError(
                f"the header of {str(path)!r} has the columns {listed(names)}, and so {fault}. "
                f"{csv_advice(separator)}"
            )
        named = all(map(background.finder.names, self.features))
        places = (
            background.finder.positions(self.features, "the file")
            if named
            else range(len(self.features))
        )
        self._types = {
            name: _type_of(background, j) for name, j in zip(self.features, places, strict=True)
        }
        self._levels = {
            name: [level for level in background.rows.coders[j].levels if isinstance(level, str)]
            for name, j in zip(self.features, places, strict=True)
        }
        self._columns = list(dict.fromkeys([*keys, *self.features]))

    def count(self) -> int:
        with pa.input_stream(self._path) as stream:
            return (
                sum(block.count(b"\n") for block in iter(lambda: stream.read(_BLOCK_BYTES), b""))
                - 1
            )

    def tables(self) -> Iterator[pa.Table]:
        # A column of whole numbers may have a fraction in some row, or be written as "39.0".
        types = {
            name: pa.float64() if kind == pa.int32() else kind for name, kind in self._types.items()
        }
        types = dict.fromkeys(self._columns, pa.string()) | types
        cells = csv.ConvertOptions(
            column_types=types, include_columns=self._columns, null_values=_MISSING
        )
        with (
            _naming(self._path, self._separator),
            csv.open_csv(self._path, self._reading, self._layout, cells) as batches,
        ):
            yield batches.schema.empty_table()
            for batch in batches:
                yield self._tidied(pa.table(batch))

    def _tidied(self, table: pa.Table) -> pa.Table:
        """Without the lines of nothing but separators that a spreadsheet writes for empty rows."""
        empty = [
            compute.equal(c, "") if c.type == pa.string() else c.is_null() for c in table.columns
        ]
        if table.num_columns > 1:
            table = table.filter(compute.invert(reduce(compute.and_, empty)))
        for name, kind in self._types.items():
            if kind == pa.string():
                place = table.column_names.index(name)
                table = table.set_column(place, name, _texts(table[name], self._levels[name]))
        return table


def _type_of(background: Background, j: int) -> pa.DataType:
    """That of a column. int32 stands for any whole numbers that float64 holds."""
    column = background.rows.column(j)
    present = column.take(~column.missing()).simplified()
    if present.values.dtype.kind in "iu":
        return (
            pa.int32()
            if abs(present.values).max(initial=0) < 2**31
            else pa.from_numpy_dtype(present.values.dtype)
        )
    if not len(present.values) and column.values.dtype == object:
        return pa.string()
    if present.values.dtype.kind == "f":  # a number is rounded once, as it was for the background
        return pa.float32() if present.values.itemsize == 4 else pa.float64()
    if background.rows.coders[j].kind == "label":
        return pa.string()
    kind = pa.array(present.values[:1]).type
    return pa.timestamp(kind.unit, "UTC") if column.zoned else kind


def _texts(cells: pa.ChunkedArray, levels: Sequence[str]) -> pa.ChunkedArray:
    """A text that the background holds stays, even "NA". Another may be one in disguise.

    It may have space round it, or its accents as characters of their own, as macOS writes them.
    """
    known = pa.array(levels, pa.string())
    is_known = compute.is_in(cells, known)
    if compute.all(is_known).as_py():
        return cells
    bare = compute.utf8_trim_whitespace(cells)
    others = compute.if_else(compute.is_in(bare, pa.array(_MISSING)), None, cells)
    places = compute.index_in(*(compute.utf8_normalize(each, "NFD") for each in (bare, known)))
    return compute.if_else(is_known, cells, compute.coalesce(known.take(places), others))


def in_parts(tables: Iterator[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The same rows, so many at a time, wherever the file's own pieces end. None give one part."""
    held, given = next(tables), False
    for table in tables:
        held = pa.concat_tables([held, table])
        while len(held) >= rows:
            yield held.slice(0, rows)
            held, given = held.slice(rows), True
    if len(held) or not given:
        yield held
