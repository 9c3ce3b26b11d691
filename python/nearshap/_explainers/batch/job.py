"""Takes a file's rows through an explainer, and does only the parts that its folder lacks."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from nearshap._data import Background, Table
from nearshap._data.containers import kind_of
from nearshap._explainers.batch.folder import Folder
from nearshap._explainers.batch.sources import in_parts, open_source
from nearshap._explainers.model.failures import REFUSALS, failing_row
from nearshap._results.columns import result_columns
from nearshap._results.explanation import Explanation
from nearshap._results.fields import Record, names_in
from nearshap._results.methods import EXACT
from nearshap._results.reasons import Sign
from nearshap._results.tables import plain
from nearshap._support.options import import_extra
from nearshap._support.progress import Progress

# The rows of a part, for exact and for sampled values, and the most values in one. Chosen: a part
# then takes some seconds for a readable model, which is all that a kill can lose.
_EXACT_ROWS, _SAMPLED_ROWS, _MOST_VALUES = 1 << 16, 1 << 12, 1 << 21
# So many rows of a finished part are explained again, and may differ by so many standard errors and
# by this share of their largest value. Chosen: only a model that does not repeat itself differs.
_RECHECKED_ROWS, _RECHECK_ERRORS, _RECHECK_SHARE = 4, 8, 1e-4
_LABELS = ("variant", "output", "output_name", "output_names", "feature_names", "column_players")


@dataclass
class Job:
    """`explain` is the explainer's call, with the job's options."""

    explain: Callable[[Table], Explanation]
    background: Background
    keys: list[Hashable]
    reasons: int | None
    sign: Sign
    threads: int

    def run(
        self, path: Path, into: Path, separator: str, part_rows: int | None, progress: bool | None
    ) -> None:
        source = open_source(path, self.keys, self.background, separator)
        self._features = source.features
        # No rows show what is wrong with the columns or the options, before any work.
        no_rows = next(source.tables())
        empty = self._explained(no_rows)
        self._results(no_rows, empty)
        size = part_rows or _usual_rows(empty)
        folder, rechecked, number = Folder(into, self._record(empty, size)), False, 0

        def finish(number: int, rows: pa.Table, e: Explanation) -> None:
            folder.write(number, rows, self._results(rows, e))

        # A part is written while the next is explained. Any error waits for that to end.
        with Progress(max(source.count(), 0), progress) as bar, ThreadPoolExecutor(1) as writer:
            written = writer.submit(lambda: None)
            for number, rows in enumerate(in_parts(source.tables(), size)):
                if not folder.has(number, rows):
                    with bar.within(number * size):
                        e = self._explained_or_named(rows, number * size, path)
                    written.result()
                    written = writer.submit(finish, number, rows, e)
                    if self.threads == 1:
                        written.result()
                elif not rechecked:
                    rechecked = True
                    self._recheck(folder, number, rows)
                bar.reach(number * size + len(rows))
            written.result()
        folder.finish(number + 1)

    def _record(self, empty: Explanation, size: int) -> dict[str, object]:
        names = [name for name in (*names_in(Record), *_LABELS) if name != "model_rows"]
        return {name: plain(getattr(empty, name)) for name in names} | {
            "background_error": empty.background_error is not None,
            "keep": plain(self.keys),
            "reasons": self.reasons,
            "sign": self.sign,
            "part_rows": size,
        }

    def _explained(self, rows: pa.Table) -> Explanation:
        table = pa.table(
            [_whole(rows[name], self.background, name) for name in self._features],
            names=self._features,
        )
        labels = {str(label): label for label in self.background.rows.labels or ()}
        match kind_of(self.background.rows.table):
            case "pandas":
                frame = table.to_pandas()
                return self.explain(
                    frame.set_axis([labels.get(name, name) for name in frame], axis=1)
                )
            case "polars":
                return self.explain(import_extra("polars", extra="polars").from_arrow(table))
        return self.explain(table)

    def _explained_or_named(self, rows: pa.Table, first: int, path: Path) -> Explanation:
        errors: list[Exception] = []

        def fails(begin: int, end: int) -> bool:
            try:
                self._explained(rows.slice(begin, end - begin))
            except REFUSALS as error:
                errors.append(error)
                return True
            return False

        try:
            return self._explained(rows)
        except REFUSALS:
            # A model that fails on its own background too has broken down, and no row is to blame.
            self.explain(self.background.rows.slice(0, 1).data)
            if (i := failing_row(fails, 0, len(rows))) is None:
                raise
        keys = "".join(f", {key}={rows[key][i].as_py()!r}" for key in self.keys)
        raise ValueError(
            f"cannot explain row {first + i + 1:,} of {str(path)!r} (counted from 1, with no header"
            f"{keys}): {errors[-1]}\nThe finished parts are kept. Mend the row, and run again"
        ) from errors[-1]

    def _results(self, rows: pa.Table, e: Explanation) -> pa.Table:
        columns = result_columns(e, self.keys, self.reasons, self.sign)
        arrays = {name: _arrow(column) for name, column in columns.items()}
        return pa.table({key: rows[key] for key in self.keys} | arrays)

    def _recheck(self, folder: Folder, number: int, rows: pa.Table) -> None:
        """Two models can share a fingerprint, if they agree on all that went into it."""
        e = self._explained(rows.slice(0, _RECHECKED_ROWS))
        names = list(result_columns(e))[: np.prod(e.shape[1:])]  # the values come first
        stored = parquet.read_table(folder.part(number), columns=names).slice(0, len(e))
        before = np.column_stack([column.to_numpy() for column in stored.columns]).reshape(e.shape)
        allowed = _RECHECK_ERRORS * e.sampling_error + _RECHECK_SHARE * np.abs(before).max(
            initial=0
        )
        if (np.abs(e.values - before) > allowed).any():
            folder.refuse(
                "was written with another model: this one gives its first rows other values"
            )


def _usual_rows(empty: Explanation) -> int:
    rows = _EXACT_ROWS if empty.method in EXACT and empty.method != "exact" else _SAMPLED_ROWS
    return max(1, min(rows, _MOST_VALUES // int(np.prod(empty.shape[1:]))))


def _arrow(column: Any) -> pa.Array:
    return pa.array(column, pa.string() if column.dtype == object else None)


def _whole(cells: pa.ChunkedArray, background: Background, name: Hashable) -> pa.ChunkedArray:
    """Floats as whole numbers, where the background has those and nothing is lost."""
    if cells.type == pa.float64() and not cells.null_count and background.finder.names(name):
        (j,) = background.finder.positions([name], "the file")
        if (dtype := background.rows.slice(0, 1).column(j).values.dtype).kind in "iu":
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.from_numpy_dtype(dtype))
    return cells
