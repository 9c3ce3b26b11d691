"""Explainers in threads and worker processes, and in streams."""

import inspect
import itertools
import multiprocessing
import os
import pickle
import re
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import nearshap as ns
import reference
from explainers import KINDS, build, model, table
from nearshap._core import thread_count

ROWS = table(40, seed=2)
PATIENCE = 300
inherited = {}


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-12)


def values(explainer, options, rows=ROWS):
    return explainer(rows, **options).values


@pytest.fixture(scope="module", params=KINDS)
def used(request):
    """An explainer that has been called, its options, and the values that it gave."""
    explainer, options = build(request.param)
    return explainer, options, values(explainer, options)


@pytest.fixture(scope="module")
def spawned():
    """Runs a function in a worker whose OpenMP reports each team that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_DISPLAY_AFFINITY", "true")
        patch.setenv("OMP_AFFINITY_FORMAT", "team of %N")
        pool = multiprocessing.get_context("spawn").Pool(1)
    with pool:
        yield lambda function, *args: pool.apply_async(function, args).get(PATIENCE)


@pytest.mark.parametrize("kind", KINDS)
def test_ten_threads_share_a_new_explainer(kind):
    explainer, options = build(kind)
    with ThreadPoolExecutor(10) as pool:
        parts = list(pool.map(lambda rows: values(explainer, options, rows), np.split(ROWS, 20)))
    assert_same(np.concatenate(parts), values(*build(kind)))


def test_a_used_explainer_pickles(used):
    explainer, options, expected = used
    assert_same(values(pickle.loads(pickle.dumps(explainer)), options), expected)


def test_calls_leave_nothing_in_the_explainer(used):
    explainer, options, _ = used
    size = len(pickle.dumps(explainer))
    explainer(table(100, seed=3), **options)
    assert len(pickle.dumps(explainer)) == size


def test_a_spawned_worker_gives_the_same_values(used, spawned):
    explainer, options, expected = used
    assert_same(spawned(values, explainer, options), expected)


def inherited_values():
    return values(*inherited["work"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", KINDS)
def test_a_forked_worker_gives_the_same_values_after_the_parent_used_threads(kind, monkeypatch):
    monkeypatch.setitem(inherited, "work", (*build(kind, references=400), table(300, seed=4)))
    with threadpool_limits(2, user_api="openmp"):
        expected = inherited_values()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_same(pool.apply_async(inherited_values).get(PATIENCE), expected)


def largest_teams(kind, log, settings):
    """For each `threads=` and threadpoolctl limit, the most threads that OpenMP reports."""
    # Enough rows to pass the least work that is worth a second thread.
    rows = table({"sampling": 100, "kernel": 8, "smoother": 20_000}.get(kind, 2000), seed=4)
    sizes = []
    for threads, limit in settings:
        explainer, options = build(kind, references=1000, threads=threads)
        if kind == "sampling":
            options["budget"] = 2000
        with open(log, "w") as file, threadpool_limits(limit):
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
            explainer(rows, **options)
        sizes.append(max(map(int, re.findall(r"team of (\d+)", log.read_text())), default=1))
    return sizes


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "deep"])
def test_the_lower_of_threads_and_threadpoolctl_is_obeyed(kind, spawned, tmp_path):
    with threadpool_limits(2, user_api="openmp"):
        if thread_count(0) == 1:
            pytest.skip("built without OpenMP")
    settings = [(None, 2), (1, 2), (2, 1)]
    assert spawned(largest_teams, kind, tmp_path / "log", settings) == [2, 1, 1]


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), StopIteration(), KeyboardInterrupt()])
@pytest.mark.parametrize("kind", ["sampling", "kernel", "lime", "local linear"])
def test_an_exception_in_any_model_call_passes_through_and_does_no_harm(kind, error):
    countdown = [-1]

    def fragile(rows):
        countdown[0] -= 1
        if countdown[0] == 0:
            raise error
        return model(rows)

    explainer, options = build(kind, function=fragile)
    countdown[0] = 0
    expected = values(explainer, options, ROWS[:3])
    calls = -countdown[0]
    assert calls > 0
    for call in range(calls):
        countdown[0] = call + 1
        with pytest.raises(type(error)) as caught:
            explainer(ROWS[:3], **options)
        assert caught.value is error
        assert_same(values(explainer, options, ROWS[:3]), expected)


def test_a_model_may_call_the_explainer_that_is_calling_it():
    waiting, inner = [], []

    def reentrant(rows):
        if waiting and len(rows) > len(ROWS):
            inner.append(values(explainer, options, waiting.pop()))
        return model(rows)

    explainer, options = build("sampling", function=reentrant)
    expected = values(explainer, options)
    waiting.append(ROWS[:2])
    assert_same(values(explainer, options), expected)
    assert_same(inner[0], expected[:2])


def test_importing_nearshap_imports_no_other_package_than_numpy():
    script = (
        "import sys, numpy; before = set(sys.modules); import nearshap\n"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before}"
        " - sys.stdlib_module_names - {'numpy'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "nearshap\n"


def test_a_stream_gives_the_values_of_one_call(used):
    explainer, options, expected = used
    parts = list(explainer.iter(np.split(ROWS, [1, 1, 17]), **options))
    assert [len(part) for part in parts] == [1, 0, 16, 23]
    assert_same(np.concatenate([part.values for part in parts]), expected)


def test_a_stream_is_read_lazily_and_not_kept(used):
    explainer, options, _ = used
    seen = []

    def endless():
        while True:
            chunk = ROWS[:2].copy()
            seen.append(weakref.ref(chunk))
            yield chunk

    stream = explainer.iter(endless(), **options)
    assert seen == []
    results = [weakref.ref(result) for result in itertools.islice(stream, 5)]
    assert len(seen) == 5
    assert all(ref() is None for ref in seen[:-1] + results)


def test_iter_has_the_options_of_a_call_and_checks_them_at_once(used):
    explainer = used[0]
    call, stream = (list(inspect.signature(f).parameters) for f in (explainer, explainer.iter))
    assert stream == ["chunks", *call[1:]]
    with pytest.raises(TypeError, match="bugdet"):
        explainer.iter([], bugdet=5)


@pytest.mark.parametrize("single", [ROWS, pd.DataFrame(ROWS), "rows.csv", None])
def test_iter_refuses_what_is_not_a_stream(single):
    with pytest.raises(TypeError, match="stream of tables"):
        build("sampling")[0].iter(single)


def test_an_error_in_a_stream_names_its_chunk_and_keeps_earlier_results():
    stream = build("sampling")[0].iter([ROWS[:1], ROWS[:1, :3]])
    assert len(next(stream)) == 1
    with pytest.raises(ValueError, match="chunk 1 of the stream"):
        next(stream)


def test_record_batches_stream_as_parquet_readers_give_them():
    frame = pd.DataFrame(ROWS).add_prefix("x")
    explainer = ns.Explainer(model, frame[:10])
    parts = explainer.iter(pa.table(frame).to_batches(15), budget=500)
    assert_same(ns.concat(parts).values, explainer(frame, budget=500).values)


@pytest.mark.parametrize("change", ["step", "parameter", "model"])
def test_a_request_to_an_unchanged_pipeline_does_not_call_it(change):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    columns = make_column_transformer((StandardScaler(), ["a", "b"]), remainder="passthrough")
    trees = GradientBoostingRegressor(n_estimators=5)
    pipeline = make_pipeline(columns, trees).fit(frame, frame.prod(axis=1))
    explainer = ns.Explainer(pipeline, frame)
    one, all_rows = explainer(frame.iloc[0].to_dict()), explainer(frame)
    assert one.model_rows == 0 < all_rows.model_rows
    np.testing.assert_allclose(one.values[0], all_rows.values[0], atol=1e-12)
    true = shapley_of_frames(pipeline.predict, frame[:1], frame)
    np.testing.assert_allclose(one.values, true, atol=1e-9)
    scaler = columns.named_transformers_["standardscaler"]
    if change == "step":
        scaler.partial_fit(frame[["a", "b"]] + 3)
    elif change == "parameter":
        scaler.mean_ = scaler.mean_ + 1
    else:
        trees.fit(frame.to_numpy(), frame["a"])
    with pytest.raises(ValueError, match="changed"):
        explainer(frame.iloc[0].to_dict())


def shapley_of_frames(predict, rows, background):
    def of_array(table):
        return predict(pd.DataFrame(table, columns=rows.columns))

    return reference.shapley(of_array, rows.to_numpy(), background.to_numpy())


def test_a_probability_with_a_control_is_right_alone_and_the_same_in_a_batch():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 7)), columns=list("abcdefg"))
    score = frame["a"] * frame["b"] * frame["c"] + frame["d"]
    model = GradientBoostingClassifier(n_estimators=20, max_depth=4, random_state=0)
    explainer = ns.Explainer(model.fit(frame, score > 0), frame)
    # Many like rows share their control's work, which a row alone does in another way.
    rows = frame.iloc[[0] * 40] + np.linspace(0, 0.01, 40)[:, None]
    one = explainer(rows[:1])
    assert_same(one.values[0], explainer(rows).values[0])
    true = shapley_of_frames(lambda table: model.predict_proba(table)[:, 1], rows[:1], frame)
    assert one.sampling_error.all()
    assert (np.abs(one.values - true) < 4 * one.sampling_error).all()
