"""`Explainer.write` and the `nearshap` command."""

import gzip
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import nearshap as ns
from nearshap._command import main

FEATURES = ["age", "land", "debt", "insured"]


def loans(count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"{k:05}" for k in range(count)],
            "age": rng.integers(18, 80, count),
            "land": rng.choice(["DE", "NA", "Côte, d'Or"], count),
            "debt": rng.gamma(2, 1, count),
            "insured": rng.random(count) < 0.5,
        }
    )
    risk = (frame["age"] < 50) * (frame["land"] == "NA") * frame["debt"] + frame["insured"]
    return frame.assign(bad=risk > 0.9)


def fitted(last, train):
    columns = make_column_transformer((OneHotEncoder(), ["land"]), remainder=StandardScaler())
    return make_pipeline(columns, last).fit(train[FEATURES], train["bad"])


TRAIN, ROWS = loans(120, 0), loans(25, 1)
MODEL = fitted(LogisticRegression(), TRAIN)
EXPLAINER = ns.Explainer(MODEL, TRAIN[FEATURES])
OPTIONS = {"keep": "id", "reasons": 2, "part_rows": 10}
CSV = ROWS.to_csv(index=False)
EXPECTED = EXPLAINER(ROWS, keep="id").to_frame(reasons=2)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def written(text, folder, explainer=EXPLAINER, **options):
    (folder / "rows.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    explainer.write(folder / "rows.csv", folder / "out", **OPTIONS | options)
    return pd.read_parquet(folder / "out")


def test_the_parts_hold_what_a_call_gives_and_keys_keep_their_zeros(tmp_path):
    found = written(CSV, tmp_path)
    assert_frame_equal(found, EXPECTED)
    e, reasons = EXPLAINER(ROWS[FEATURES]), EXPLAINER(ROWS[FEATURES]).reasons(2)
    assert found["id"].tolist() == ROWS["id"].tolist()
    assert_allclose(found[[f"value_{name}" for name in FEATURES]], e.values)
    assert_allclose(found["prediction"], MODEL.predict_proba(ROWS[FEATURES])[:, 1])
    second = reasons[reasons["rank"] == 2]
    assert found["reason_2"].tolist() == second["feature"].tolist()
    assert found["reason_2_certain"].tolist() == second["certain"].tolist()
    assert len(list((tmp_path / "out").glob("part-*.parquet"))) == 3


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV,
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n00003", "\n\n,,,,,\n00003") + ",,,,,\n\n",
        ROWS[ROWS.columns[::-1]].to_csv(index=False),
        ROWS.astype({"age": float}).to_csv(index=False, quoting=1),
        CSV.replace(",DE,", ", DE ,").replace("True", "TRUE"),
    ],
    ids=["byte-order mark", "CRLF", "empty rows", "column order", "quoted floats", "space"],
)
def test_a_file_saved_another_way_gives_the_same(text, tmp_path):
    assert_frame_equal(written(text, tmp_path), EXPECTED)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROWS.to_csv(index=False, sep=";"), "separator="),
        ("Loans in May\n" + CSV, "no title above it"),
        (CSV.encode("latin-1"), "UTF-8"),
        (ROWS.drop(columns="debt").to_csv(index=False), "lacks 'debt'"),
        (CSV.replace("\n00012,", "\n00012,old"), "Row #14.*'old"),
        (CSV.replace("\n00012,", "\n00012,1,"), "Row #14.*Expected 6 columns"),
        ("", "Empty CSV"),
    ],
    ids=["separator", "title", "encoding", "column", "cell", "line", "empty"],
)
def test_a_file_that_cannot_be_read_gets_its_cause(text, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        written(text, tmp_path)


def test_parquet_files_folders_and_compressed_text_give_the_same(tmp_path):
    ROWS.astype({"land": "category"}).to_parquet(tmp_path / "rows.parquet", row_group_size=7)
    ROWS.assign(half=ROWS.index // 13).to_parquet(tmp_path / "rows", partition_cols=["half"])
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(ROWS.to_csv(sep=";").encode()))
    for k, name in enumerate(["rows.parquet", "rows", "rows.csv.gz"]):
        EXPLAINER.write(tmp_path / name, tmp_path / str(k), separator=";", **OPTIONS)
        assert_frame_equal(pd.read_parquet(tmp_path / str(k)), EXPECTED)


def test_a_file_with_no_rows_gives_the_columns(tmp_path):
    assert list(written(CSV.partition("\n")[0] + "\n", tmp_path)) == list(EXPECTED)


@pytest.mark.parametrize("container", [np.asarray, pl.from_pandas, pa.table])
def test_any_background_takes_a_file(container, tmp_path):
    train, names = TRAIN[["age", "debt"]], ["age", "debt"]
    explainer = ns.Explainer(lambda rows: np.asarray(rows).prod(axis=1), container(train))
    found = written(ROWS[["id", *names]].to_csv(index=False), tmp_path, explainer)
    assert_allclose(found.filter(regex="^value_"), explainer(container(ROWS[names])).values)


def test_a_bad_row_is_named_and_costs_no_finished_part(tmp_path):
    with pytest.raises(ValueError, match=r"row 23 .*id='00022'.*(?s:.*)Mars"):
        written(ROWS.assign(land=ROWS["land"].mask(ROWS.index == 22, "Mars")).to_csv(), tmp_path)
    times = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").glob("part-*")}
    assert len(times) == 2
    assert not (tmp_path / "out" / "_SUCCESS").exists()
    assert_frame_equal(written(CSV, tmp_path), EXPECTED)
    assert all(path.stat().st_mtime_ns == time for path, time in times.items())


@pytest.mark.parametrize(
    ("text", "explainer", "options", "cause"),
    [
        (CSV, ns.Explainer(fitted(LogisticRegression(C=9), TRAIN), TRAIN[FEATURES]), {}, "model"),
        (CSV, ns.Explainer(MODEL, TRAIN[FEATURES][1:]), {}, "model_fingerprint|background"),
        (CSV, EXPLAINER, {"seed": 1}, "seed=0"),
        (CSV, EXPLAINER, {"reasons": 3}, "reasons=2"),
        (loans(25, 2).to_csv(index=False), EXPLAINER, {}, "other rows"),
        (ROWS[:20].to_csv(index=False), EXPLAINER, {}, "more rows"),
    ],
    ids=["model", "background", "seed", "reasons", "rows", "fewer rows"],
)
def test_another_job_is_refused_and_changes_nothing(text, explainer, options, cause, tmp_path):
    written(CSV, tmp_path)
    before = files(tmp_path / "out")
    with pytest.raises(ValueError, match=cause):
        written(text, tmp_path, explainer, **options)
    assert files(tmp_path / "out") == before


def test_a_model_that_differs_only_off_its_background_is_refused_too(tmp_path):
    train = TRAIN[["age", "debt"]]
    trees = [DecisionTreeRegressor(splitter="random", random_state=k) for k in (0, 1)]
    first, second = (ns.Explainer(t.fit(train, TRAIN["debt"]).predict, train) for t in trees)
    written(CSV, tmp_path, first)
    with pytest.raises(ValueError, match="another model"):
        written(CSV, tmp_path, second)


def test_other_parquet_files_are_never_mixed_in(tmp_path):
    (tmp_path / "out").mkdir()
    ROWS.to_parquet(tmp_path / "out" / "mine.parquet")
    with pytest.raises(ValueError, match="did not write"):
        written(CSV, tmp_path)


@pytest.mark.skipif(os.name == "nt", reason="it needs SIGKILL")
def test_a_killed_job_that_is_run_again_gives_the_same_files(tmp_path):
    written(CSV, tmp_path)
    (tmp_path / "explainer.pkl").write_bytes(pickle.dumps(EXPLAINER))
    script = f"""
        import os, pickle, signal
        syncs, sync = [], os.fsync
        def dying(file):  # with the second part written, but not yet in its place
            if len(syncs) == 2:
                os.kill(os.getpid(), signal.SIGKILL)
            syncs.append(sync(file))
        os.fsync = dying
        pickle.load(open("explainer.pkl", "rb")).write("rows.csv", "again", **{OPTIONS})
    """
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    command, env = (
        [sys.executable, "-c", textwrap.dedent(script)],
        os.environ | {"PYTHONPATH": path},
    )
    assert subprocess.run(command, cwd=tmp_path, env=env).returncode == -signal.SIGKILL
    assert len(pd.read_parquet(tmp_path / "again")) == 10
    EXPLAINER.write(tmp_path / "rows.csv", tmp_path / "again", **OPTIONS)
    assert files(tmp_path / "again") == files(tmp_path / "out")


def test_there_is_one_bar_for_the_job(tmp_path, capsys):
    written(CSV, tmp_path, progress=True)
    shown = capsys.readouterr().err
    assert "25/25 rows" in shown
    assert "/10 rows" not in shown


def command(folder, model, *more):
    (folder / "rows.csv").write_text(CSV)
    usual = ["--keep", "id", "--reasons", "2", "--quiet", "--output", folder / "out"]
    main(list(map(str, ["explain", folder / model, folder / "rows.csv", *usual, *more])))
    return pd.read_parquet(folder / "out")


def test_the_command_takes_a_model_and_its_training_file(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(MODEL))
    TRAIN.to_parquet(tmp_path / "train.parquet")
    found = command(tmp_path, "model.pkl", "--background", tmp_path / "train.parquet")
    assert_frame_equal(found, EXPECTED)


def test_the_command_gives_a_booster_its_categories(tmp_path):
    train, rows = (each.replace("NA", "NZ").astype({"land": "category"}) for each in (TRAIN, ROWS))
    model = LGBMClassifier(n_estimators=5, min_child_samples=2, verbose=-1)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model.fit(train[FEATURES], train["bad"])))
    (tmp_path / "train.csv").write_text(train.to_csv(index=False) + ",,,,,\n")
    rows.to_csv(tmp_path / "new.csv")
    model_file, new, train_file = (str(tmp_path / n) for n in ("model.pkl", "new.csv", "train.csv"))
    main(["explain", model_file, new, "--background", train_file, "--output", f"{tmp_path}/out"])
    found = pd.read_parquet(tmp_path / "out").filter(regex="^value_")
    assert_allclose(found, ns.explain(model, rows[FEATURES], train[FEATURES]).values, atol=1e-12)


def test_the_command_takes_a_saved_explainer(tmp_path):
    EXPLAINER.save(tmp_path / "saved.trees")
    assert_frame_equal(command(tmp_path, "saved.trees"), EXPECTED, atol=1e-7)
    with pytest.raises(SystemExit, match="leave out --background"):
        command(tmp_path, "saved.trees", "--background", tmp_path / "rows.csv")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("model.pkl", "needs --background"),
        ("absent.pkl", "absent.pkl"),
        ("rows.csv", "cannot load"),
    ],
)
def test_the_command_names_what_is_wrong(model, cause, tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(MODEL))
    with pytest.raises(SystemExit, match=cause):
        command(tmp_path, model)


def test_a_known_text_is_found_however_its_accents_are_written(tmp_path):
    train = TRAIN[FEATURES].assign(land=np.where(TRAIN["age"] > 40, "Z\u00fcrich", "Bern"))
    explainer = ns.Explainer(lambda rows: (rows["land"] == "Z\u00fcrich") * 1.0, train)
    text = unicodedata.normalize("NFD", train[:9].assign(id="1").to_csv(index=False))
    found = written(text, tmp_path, explainer)["prediction"]
    assert found.tolist() == (train["age"][:9] > 40).tolist()
    assert found.any()
