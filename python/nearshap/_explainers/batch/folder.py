"""A folder of Parquet parts, with a record of the job that they belong to."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from nearshap._results.storage.file import DRAFTS, replacing

# Readers of a folder of Parquet files pass over names that start with "_" or ".".
_RECORD, _FINISHED = "_nearshap.json", "_SUCCESS"
_PARTS, _FORMAT, _VERSION = "part-*.parquet", "nearshap.parts", 1
_ROWS_KEY = b"nearshap.rows"
# These are recorded, but may change between the runs of one job.
_FREE = ("version", "model_class", "model_version")
_ELSEWHERE = "Write to another folder, or delete this one to start again"


class Folder:
    """Nothing in it is ever overwritten, and each file appears only once it is whole."""

    def __init__(self, path: Path, job: Mapping[str, object]) -> None:
        """Refuses a folder that holds the results of any other job."""
        self.path, record = path, path / _RECORD
        self._job = {"format": _FORMAT, "format_version": _VERSION, **job}
        if not record.exists():
            if any(path.glob("*.parquet")):
                self.refuse("holds Parquet files that this job did not write")
        elif self._parts():
            self._compare(record)
            return
        path.mkdir(parents=True, exist_ok=True)
        with replacing(record) as file:
            file.write(json.dumps(self._job, indent=1).encode())

    def refuse(self, fault: str) -> None:
        raise ValueError(f"the folder {str(self.path)!r} {fault}. {_ELSEWHERE}")

    def part(self, number: int) -> Path:
        return self.path / _PARTS.replace("*", f"{number:06}")

    def has(self, number: int, rows: pa.Table) -> bool:
        """Whether that part is there. It must have been made from just these rows."""
        if not (path := self.part(number)).exists():
            return False
        try:
            recorded = (parquet.read_schema(path).metadata or {}).get(_ROWS_KEY)
        except pa.ArrowInvalid as error:
            raise ValueError(
                f"{str(path)!r} is damaged; delete it, and run again ({error})"
            ) from None
        if recorded != _digest(rows):
            self.refuse(f"holds {path.name}, which was made from other rows than the file now has")
        return True

    def write(self, number: int, rows: pa.Table, results: pa.Table) -> None:
        (self.path / _FINISHED).unlink(missing_ok=True)
        results = results.replace_schema_metadata({_ROWS_KEY: _digest(rows)})
        # Values seldom repeat, so a dictionary or a compressor would only take time on them.
        repeating = [field.name for field in results.schema if field.type != pa.float64()]
        repeating += [name for name in results.column_names if _is_constant(results[name])]
        with replacing(self.part(number)) as file:
            parquet.write_table(
                results,
                file,
                use_dictionary=repeating,
                compression="none",
                write_statistics=repeating,
            )

    def finish(self, parts: int) -> None:
        if len(self._parts()) > parts:
            self.refuse("holds more rows than the file now has")
        for draft in self.path.glob(DRAFTS):  # of a run that was killed
            draft.unlink()
        (self.path / _FINISHED).touch()

    def _parts(self) -> list[Path]:
        return list(self.path.glob(_PARTS))

    def _compare(self, record: Path) -> None:
        try:
            before = dict(json.loads(record.read_bytes()))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{str(record)!r} is damaged ({error}). {_ELSEWHERE}") from None
        for name, value in self._job.items():
            if name not in _FREE and before.get(name) != value:
                self.refuse(
                    f"was written with {name}={before.get(name)!r:.100}, not {value!r:.100}"
                )


def _is_constant(column: pa.ChunkedArray) -> bool:
    """As far as its ends show."""
    return len(column) > 0 and column[0] == column[-1]


def _digest(rows: pa.Table) -> bytes:
    """Of the cells alone, however they are cut into pieces or coded."""
    digest, every = hashlib.sha256(), pa.array(np.arange(len(rows)))
    for column in rows.columns:
        plain = (
            column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        )
        digest.update(pa.record_batch([plain.combine_chunks().take(every)], ["cells"]).serialize())
    return digest.hexdigest().encode()
