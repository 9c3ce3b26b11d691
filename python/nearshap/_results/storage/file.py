"""Writes a result's file: its header, and one explanation with what lies beside it."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np

from nearshap._results.fields import Fields
from nearshap._results.storage import explanations
from nearshap._results.storage.archive import Archive, Node, UnsavableError
from nearshap._support.types import Floats

VERSION = 2
HEADER = "nearshap.json"
DRAFTS = ".nearshap-*.tmp"  # the names of files that are being written
EXPLANATION, SWEEP, INTERACTIONS = "nearshap.explanation", "nearshap.sweep", "nearshap.interactions"


def save(
    path: str | os.PathLike[str],
    kind: str,
    e: Fields,
    arrays: Mapping[str, Floats | None] | None = None,
    local: Sequence[Fields] = (),
) -> None:
    """A sweep and interactions have `arrays` beside `e`, and a sweep has `local` explanations."""
    with replacing(Path(path)) as file, ZipFile(file, "w") as members:
        archive, folder = Archive(members), kind.removeprefix("nearshap.")
        header: Node = {"format": kind, "version": VERSION} | explanations.write(archive, e)
        if arrays is not None:
            header[folder] = {"arrays": _write(archive, folder, arrays)}
        if local:
            header[folder]["local"] = [
                explanations.write(archive, each, f"{folder}/{k}/") for k, each in enumerate(local)
            ]
        try:
            header |= explanations.write_rows(archive, e)
        except UnsavableError as error:
            raise TypeError(
                f"cannot save {error}: convert it, such as to text, or leave the explained rows "
                "out with dataclasses.replace(e, data=None, index=None).save(path)"
            ) from None
        archive.put_bytes(json.dumps(header, allow_nan=False).encode(), HEADER)


def _write(archive: Archive, folder: str, arrays: Mapping[str, Floats | None]) -> Node:
    return {
        name: archive.put_array(np.asarray(array, explanations.FLOATS), f"{folder}/{name}.npy")
        for name, array in arrays.items()
        if array is not None
    }


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` only once it is whole and on the disk."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise FileExistsError(f"cannot save to {str(path)!r}, which is not a regular file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {str(path)!r}: its folder does not exist")
    # Renaming over a file needs no right to write to it, so that right is checked here.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(
            f"cannot save to {str(path)!r}, which is read-only: choose another name"
        )
    draft = target.with_name(DRAFTS.replace("*", secrets.token_hex(8)))
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
