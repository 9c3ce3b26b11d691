"""Saving and loading explanations."""

import datetime as dt
import io
import json
import os
import sys
import uuid
import zipfile
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import nearshap as ns
from explanations import CONTAINERS, assert_same, made_up, people

FILES = Path(__file__).parent / "files"
# What an explainer records today, and version 1 did not.
RECORD = ("method", "seed", "neighbourhood", "version", "background_size", "background_fingerprint")
RECORD += ("model_class", "model_version", "model_fingerprint")

# The clocks go back between the first two, which both read 02:30.
ZONED = pd.to_datetime(["2024-10-27 00:30Z", "2024-10-27 01:30Z", None]).tz_convert("Europe/Paris")

COLUMNS = {
    "float32": np.array([1.5, np.nan, -np.inf], dtype=np.float32),
    "uint64": np.array([2**64 - 1, 0, 1], dtype=np.uint64),
    "bool": np.array([True, False, True]),
    "Int64": pd.array([2**62 + 1, None, -1], dtype="Int64"),
    "Float32": pd.array([0.5, None, 2], dtype="Float32"),
    "boolean": pd.array([True, None, False], dtype="boolean"),
    "str": pd.array(["é\0", None, "nan"], dtype="str"),
    "string": pd.array(["", None, "<NA>"], dtype="string[python]"),
    "object": pd.Index(["a", None, "b"], dtype=object),
    "category": pd.Categorical(["b", None, "a"], ["z", "b", "a"], ordered=True),
    "bins": pd.cut([1, 5, np.nan], [0, 2, 9]),
    "seconds": np.array(["2020-01-01", "NaT", "2999-01-01"], dtype="datetime64[s]"),
    "zoned": ZONED,
    "utc": ZONED.tz_convert("UTC"),
    "offset": ZONED.tz_convert(dt.timezone(dt.timedelta(hours=5.5))),
    "timedelta": pd.to_timedelta([1, None, 3], unit="D"),
    "period": pd.PeriodIndex(["2020Q1", None, "2021Q3"], freq="Q"),
    "arrow": pd.array([Decimal("1.5"), None, Decimal(2)], dtype=pd.ArrowDtype(pa.decimal128(5, 2))),
    "sparse": pd.arrays.SparseArray([0, 0, 3], fill_value=0),
}

INDEXES = {
    **{name: pd.Index(cells, name=name) for name, cells in COLUMNS.items() if name != "sparse"},
    "range": pd.RangeIndex(10, 4, -2, name=7),
    "daily": pd.date_range("2024-03-30", periods=3, tz="Europe/London"),
    "multi": pd.MultiIndex.from_arrays([ZONED, ["a", None, "a"]], names=["when", None]),
    "tuples": pd.Index([(1, 2), (3,), (4, 5)], tupleize_cols=False),
}

CELLS = [
    *(None, True, 1, 1.0, -0.0, 2**70, float("nan"), float("inf"), "1", "\ud800", b"\0"),
    *(Decimal("1.10"), uuid.UUID(int=5), ("a", 1), ["float", "1"], pd.NA, pd.NaT),
    *(
        np.float32(0.1),
        np.int8(3),
        np.bool_(True),
        np.str_("x"),
        np.str_(""),
        np.datetime64("2020"),
    ),
    *(dt.date(2020, 1, 2), dt.time(1, 2, 3), dt.timedelta(1, 2, 3)),
    dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    *(ZONED[1], pd.Timestamp(1), pd.Timedelta(1), pd.Period("2020-01"), pd.Interval(0, 1)),
]


class NamelessZone(dt.tzinfo):
    def utcoffset(self, when):
        return None


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.nearshap"


def check_kept(e, path):
    e.save(path)
    assert_same(ns.load(path), e)


def rewrite(path, header=None, members=None):
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    content["nearshap.json"] = json.dumps(json.loads(content["nearshap.json"]) | (header or {}))
    for name, array in (members or {}).items():
        np.save(buffer := io.BytesIO(), array, allow_pickle=True)
        content[name] = array if isinstance(array, bytes) else buffer.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for name, member in content.items():
            archive.writestr(name, member)


@pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("key", [slice(None), slice(0), (slice(2, 5), [2, 0], "yes")])
def test_every_container_comes_back(path, hold, key):
    check_kept(made_up(hold(people()), ["no", "yes"], offset=np.ones((6, 2)))[key], path)


def test_images_and_unknown_errors_come_back(path):
    e = made_up(np.ones((2, 3, 4, 5), np.uint8), background_error=None)
    check_kept(e, path)
    check_kept(replace(e, data=None, background_error=np.full(e.shape, np.inf)), path)


@pytest.mark.parametrize("rows", [3, 0])
def test_pandas_dtypes_are_kept(path, rows):
    check_kept(made_up(pd.DataFrame(COLUMNS))[:rows], path)


@pytest.mark.parametrize("labels", INDEXES.values(), ids=INDEXES)
def test_any_index_is_kept_on_either_axis(path, labels):
    check_kept(made_up(pd.DataFrame(np.eye(3), index=labels, columns=labels)), path)
    check_kept(made_up(np.eye(3), index=labels), path)


def test_object_cells_keep_their_types(path):
    cells = np.fromiter(CELLS, dtype=object).reshape(-1, 1)
    check_kept(made_up(cells), path)


def test_polars_dtypes_are_kept(path):
    frame = pl.DataFrame(
        {
            "enum": pl.Series(["b", None], dtype=pl.Enum(["z", "b"])),
            "category": pl.Series(["b", "a"], dtype=pl.Categorical),
            "nan": pl.Series([float("nan"), None], dtype=pl.Float32),
            "zoned": pl.Series(ZONED[:2]),
        }
    )
    check_kept(made_up(frame), path)


@pytest.mark.parametrize("kind", ["csc_matrix", "coo_array", "lil_matrix"])
def test_sparse_formats_are_kept(path, kind):
    check_kept(made_up(getattr(scipy.sparse, kind)(np.eye(3, dtype=np.float32))), path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"odd": [{1}]}), "type set, in column 'odd'"),
        (pl.DataFrame({"odd": pl.Series([object()], dtype=pl.Object)}), "Object, in column 'odd'"),
        (np.array([[dt.time(tzinfo=NamelessZone())]]), "time zone"),
    ],
)
def test_what_cannot_be_kept_is_refused_and_the_earlier_file_stays(path, data, message):
    made_up(people()).save(path)
    before = path.read_bytes()
    with pytest.raises(TypeError, match=message):
        made_up(data).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_full_disk_leaves_the_earlier_file(path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left on device")

    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        made_up(people()).save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_saving_again_follows_links_and_keeps_permissions(path):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    made_up(people()).save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert len(ns.load(path)) == 6


def test_a_path_that_cannot_be_a_file_is_named(tmp_path):
    with pytest.raises(FileExistsError, match="not a regular file"):
        made_up(people()).save(tmp_path)
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        made_up(people()).save(tmp_path / "absent" / "e")


def test_a_file_cut_anywhere_is_refused(path):
    made_up(people()).save(path)
    whole = path.read_bytes()
    for size in range(0, len(whole), 97):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="cut short"):
            ns.load(path)


def test_a_changed_byte_is_refused_or_harmless(path):
    e = made_up(people())
    e.save(path)
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 41):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            assert_same(ns.load(path), e)
        except ValueError:
            refused += 1
    assert refused > len(whole) / 41 / 2


def test_foreign_and_newer_files_are_told_apart(path):
    with path.open("wb") as file:
        np.savez(file, values=np.ones(3))
    with pytest.raises(ValueError, match="not a saved nearshap explanation"):
        ns.load(path)
    made_up(people()).save(path)
    rewrite(path, header={"version": 3})
    with pytest.raises(ValueError, match=r"format version 3.*upgrade nearshap"):
        ns.load(path)


@pytest.mark.parametrize(
    ("array", "message"), [(np.ones(6, object), "allow_pickle=False"), (np.ones(5), "has shape")]
)
def test_pickled_or_misshapen_arrays_are_refused(path, array, message):
    made_up(people()).save(path)
    rewrite(path, members={"predictions.npy": array})
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        ns.load(path)


@pytest.mark.parametrize("extra", ["pandas", "polars", "pyarrow", "sparse"])
def test_the_numbers_load_without_the_datas_library(path, monkeypatch, extra):
    e = made_up(CONTAINERS[extra](people()))
    e.save(path)
    monkeypatch.setitem(sys.modules, extra.replace("sparse", "scipy.sparse"), None)
    with pytest.warns(ns.NearshapWarning, match=rf"without its data.*nearshap\[{extra}\]"):
        loaded = ns.load(path)
    assert_same(loaded, replace(e, data=None, index=None))
    assert "prediction" in repr(loaded[0])


def test_numpy_alone_reads_the_numbers(path):
    e = made_up(people())
    e.save(path)
    with np.load(path) as members:
        assert_array_equal(members["values"], e.values)


def test_a_version_1_file_still_loads():
    e = ns.load(FILES / "version-1.nearshap")
    assert e.values[:, :2, 1].tolist() == [[1, 3], [39, 41], [77, 79]]
    assert (e.feature_names, e.output_names) == (list(COLUMNS), ["no", "yes"])
    assert (e.variant, e.model_rows) == ("neighbourhood", 1234)
    # The default unit of times, and the default dtype of text, depend on pandas' version.
    today = int(pd.__version__.partition(".")[0]) >= 3
    want = pd.DataFrame(COLUMNS).set_axis(INDEXES["multi"])
    if today:
        pd.testing.assert_frame_equal(e.data, want)
    pd.testing.assert_frame_equal(
        *(each.iloc[:, :6].reset_index(drop=True) for each in (e.data, want))
    )
    assert e.index.equals(e.data.index)


def explain_people(frame):
    def model(rows):
        score = rows["age"] * rows["debt"] * (rows["size"] == "L") + rows["job"].isna()
        return np.column_stack([score, rows["hours"].fillna(0)])

    explainer = ns.Explainer(model, frame, output_names=["score", "hours"], method="exact")
    return explainer(frame, neighbourhood=ns.Neighbourhood(4))


def test_a_version_1_file_holds_what_the_explainer_gives_today():
    saved = ns.load(FILES / "version-1-explained.nearshap")
    fresh = explain_people(saved.data)
    numbers = ("values", "base_values", "predictions", "effective_references")
    for name in numbers:
        assert_allclose(getattr(saved, name), getattr(fresh, name), atol=1e-9)
    assert_same(saved, fresh, but=(*numbers, *RECORD, "background_error", "model_rows"))
    assert [getattr(saved, name) for name in RECORD] == [None] * len(RECORD)


def test_a_version_1_file_is_saved_again_as_version_2(path):
    check_kept(ns.load(FILES / "version-1-explained.nearshap"), path)
    with np.load(path) as members:
        assert json.loads(members["nearshap.json"])["version"] == 2


def test_a_version_2_file_still_loads():
    sweep = ns.load(FILES / "version-2-sweep.nearshap")
    fresh = sweep_people(sweep.marginal.data)
    assert sweep[0].neighbourhood == ns.Neighbourhood({"age": 3, "size": 2})
    assert (sweep[1].seed, sweep[1].budget, sweep[1].background_size) == (7, 5000, 12)
    assert sweep[0].background_fingerprint == fresh[0].background_fingerprint
    assert_allclose(sweep.anti(1).values, fresh.anti(1).values, atol=1e-8)


def sweep_people(frame):
    explainer = ns.Explainer(lambda rows: rows["age"] * rows["debt"] * (rows["size"] == "L"), frame)
    return explainer.sweep(frame, [{"age": 3, "size": 2}, 9], budget=5000, seed=7)


def test_a_sweep_comes_back(path):
    sweep = ns.Explainer(lambda rows: rows["age"] * rows["debt"], people(12)).sweep(
        people(3), [{"age": 4}, {"age": 9, "debt": np.inf, "job": 5}]
    )
    sweep.save(path)
    loaded = ns.load(path)
    assert_array_equal(loaded.bandwidths, sweep.bandwidths)
    assert_same(loaded.marginal, sweep.marginal)
    for k in range(2):
        assert_same(loaded[k], sweep[k])
        assert_same(loaded.anti(k), sweep.anti(k))


def test_the_record_of_how_a_result_was_made_comes_back(path):
    record = {"method": "kernel", "seed": 2**64 - 1, "budget": 50, "tol": 0.1, "select": 2}
    near = ns.Neighbourhood({"x0": 1, 2: np.inf}, scale=[1, 2, 3], over="dropped")
    chosen = {"chosen_outputs": np.array([4, 0]), "chosen_names": np.array(["cat", "owl"])}
    e = made_up(np.eye(2, 3), neighbourhood=near, fixed_background=True, **record, **chosen)
    check_kept(e, path)
    check_kept(e[1], path)
    picture = {"image": np.ones((2, 2, 3), np.uint8), "segments": np.array([[0, 1], [2, 2]])}
    check_kept(replace(e[0], data=None, **picture)[:, [2, 0]], path)
    check_kept(made_up(np.empty((1, 0), object), text="", spans=np.empty((0, 2), int)), path)


@pytest.mark.parametrize(
    ("header", "members"),
    [
        ({}, {"values.npy": np.eye(3).astype("U3")}),
        ({}, {"values.npy": np.eye(3, dtype=np.int64)}),
        ({}, {"converged.npy": np.ones(3)}),
        ({}, {"bandwidth.npy": np.array(1.0)}),
        ({}, {"column_players.npy": np.array([0, 99, 1], np.uint32)}),
        ({"data": {"type": "objects", "shape": [3, 1], "cells": [1, 2, 3]}}, {}),
        ({"data": {"type": "sparse", "shape": [3, 10**12]}}, {}),
        ({"feature_names": "abc"}, {}),
        ({"record": {"seed": "7"}}, {}),
        ({"version": 0}, {}),
    ],
)
def test_an_edited_file_is_damaged(path, header, members):
    made_up(np.eye(3)).save(path)
    rewrite(path, header, members)
    with pytest.raises(ValueError, match="is damaged"):
        ns.load(path)


def test_a_shape_that_the_file_cannot_hold_is_refused_before_it_is_allocated(path):
    made_up(np.eye(3)).save(path)
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), claim)
    rewrite(path, members={"values.npy": header.getvalue()})
    with pytest.raises(ValueError, match=r"is damaged.*bytes"):
        ns.load(path)


def test_a_read_only_file_is_not_replaced(path):
    path.write_text("earlier")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        made_up(people()).save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]
