"""A small table of mixed columns in every container, and one model that reads them all."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from reference import interacting

TOWNS = ["Oslo", "Bern", "Riga"]
SIZES = ["small", "medium", "large"]
START = dt.datetime(2020, 1, 1)
CATEGORICAL = [2, 3, 4]


def mixed(count, seed):
    """A pandas frame with missing cells, and the same cells as numbers."""
    rng = np.random.default_rng(seed)
    numbers = np.column_stack([rng.normal(size=count), rng.integers(0, 3, (count, 5))])
    numbers[:, 4] %= 2
    for j in (0, 2, 3, 5):
        numbers[rng.random(count) < 0.2, j] = np.nan
    codes = np.nan_to_num(numbers, nan=-1).astype(int)
    frame = pd.DataFrame(
        {
            "height": numbers[:, 0],
            "rooms": codes[:, 1].astype(np.int32),
            "town": pd.array([[*TOWNS, None][code] for code in codes[:, 2]], dtype="string"),
            "size": pd.Categorical.from_codes(codes[:, 3], SIZES, ordered=True),
            "owned": codes[:, 4].astype(bool),
            "built": np.array(
                [None if code < 0 else START + dt.timedelta(int(code)) for code in codes[:, 5]],
                dtype="M8[us]",
            ),
        }
    )
    return frame, numbers


def to_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def to_polars(frame):
    table = pl.from_pandas(frame)
    return table.cast({"size": pl.Enum(SIZES)}) if "size" in table.columns else table


def to_objects(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy()


FRAMES = {"pandas": lambda frame: frame, "polars": to_polars, "pyarrow": to_arrow}
CONTAINERS = FRAMES | {"objects": to_objects, "lists": lambda frame: to_objects(frame).tolist()}


def as_pandas(table):
    return table.to_pandas() if hasattr(table, "to_pandas") else pd.DataFrame(table)


def numbers_of(table):
    """Undoes `mixed`. A town that it does not know is 3."""
    height, rooms, town, size, owned, built = (column for _, column in as_pandas(table).items())
    return np.column_stack(
        [
            height.astype(float),
            rooms.astype(float),
            pd.Series(pd.Index(TOWNS).get_indexer(town) % 4).where(town.notna().to_numpy()),
            pd.Series(pd.Index(SIZES).get_indexer(size)).where(size.notna().to_numpy()),
            owned.astype(float),
            (pd.to_datetime(built) - START) / dt.timedelta(1),
        ]
    )


def on_numbers(numbers):
    return interacting(np.nan_to_num(numbers, nan=-1.5))


def on_table(table):
    return on_numbers(numbers_of(table))


class Spy:
    """A model that keeps what it was given."""

    def __init__(self, model):
        self.model, self.batches = model, []

    def __call__(self, batch):
        self.batches.append(batch)
        return self.model(batch)
