"""Names the columns, finds them by name or position, and groups them into players."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearshap._data.reading import check_unique, listed

Column: TypeAlias = int | str
Groups: TypeAlias = Mapping[str, Sequence[Column]]


def _as_list(items: Any, what: str) -> list[Any]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise TypeError(f"{what} must be a list; got {items!r}")
    return items.ravel().tolist() if isinstance(items, np.ndarray) else list(items)


def column_names(given: Any, labels: Sequence[Hashable] | None, width: int) -> list[str]:
    if given is None and labels is None:
        return [f"x{j}" for j in range(width)]
    names = [str(name) for name in _as_list(labels if given is None else given, "feature_names")]
    if len(names) != width:
        raise ValueError(f"feature_names has {len(names)} names, but there are {width} columns")
    check_unique(names, "the background" if given is None else "feature_names")
    return names


def column_order(theirs: list[Hashable], ours: list[Hashable], typed: bool) -> list[int] | None:
    """Where each of the background's labels, `ours`, is among the rows'. None if in place."""
    bare_series = not typed and theirs == list(range(len(theirs))) and 0 not in ours
    if theirs == ours or bare_series:
        return None
    positions, wanted = {label: j for j, label in enumerate(theirs)}, set(ours)
    faults = {
        "lack the columns": [label for label in ours if label not in positions],
        "have the extra columns": [label for label in theirs if label not in wanted],
    }
    if found := [f"{fault} {listed(labels)}" for fault, labels in faults.items() if labels]:
        raise ValueError(
            f"the rows to explain {' and '.join(found)}; they must have the background's "
            "columns, in any order"
        )
    return [positions[label] for label in ours]


class ColumnFinder:
    """Finds columns by feature name, else by a frame's label, else by position."""

    def __init__(self, names: Sequence[str], labels: Sequence[Hashable] | None) -> None:
        self._names = names
        self._positions: dict[Hashable, int] = {label: j for j, label in enumerate(labels or ())}
        self._positions.update((name, j) for j, name in enumerate(names))

    def positions(self, columns: Any, what: str) -> list[int]:
        """The positions of a list of columns, or of those that a list of booleans marks."""
        columns, width = _as_list(columns, what), len(self._names)
        if columns and all(isinstance(column, bool | np.bool_) for column in columns):
            if len(columns) != width:
                raise ValueError(f"{what} has {len(columns)} flags, but there are {width} columns")
            return [j for j, marked in enumerate(columns) if marked]
        found = [self._position(column) for column in columns]
        if unknown := [column for column, j in zip(columns, found, strict=True) if j is None]:
            raise ValueError(
                f"{what} has unknown columns: {listed(unknown)}; the {width} columns are "
                f"{listed(self._names)}"
            )
        return [j for j in found if j is not None]

    def _position(self, column: Any) -> int | None:
        if isinstance(column, Hashable) and column in self._positions:
            return self._positions[column]
        width = len(self._names)
        if isinstance(column, Integral) and -width <= int(column) < width:
            return int(column) % width
        return None


def form_players(
    names: Sequence[str], groups: Groups, finder: ColumnFinder
) -> tuple[list[str], NDArray[np.uint32]]:
    """The players' names, in the order of their first columns, and each column's player."""
    if not isinstance(groups, Mapping):
        raise TypeError(f"groups must be a dict from names to lists of columns; got {groups!r}")
    owners: dict[int, Hashable] = {}
    firsts = np.arange(len(names))
    for group, columns in groups.items():
        members = finder.positions(columns, f"group {group!r}")
        if not members:
            raise ValueError(f"group {group!r} has no columns")
        for j in members:
            if owners.setdefault(j, group) != group:
                raise ValueError(
                    f"column {names[j]!r} is in two groups, {owners[j]!r} and {group!r}"
                )
        firsts[members] = min(members)
    leaders, column_players = np.unique(firsts, return_inverse=True)
    players = [str(owners.get(j, names[j])) for j in leaders.tolist()]
    check_unique(players, "the list of groups and other columns")
    return players, column_players.astype(np.uint32)
