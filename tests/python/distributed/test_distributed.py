"""Dask and Spark, on the real engines, against one process."""

import os
import shutil
import sys
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.ensemble import GradientBoostingClassifier
from threadpoolctl import threadpool_limits

import nearshap as ns
from explainers import NEAR, build, model, table
from nearshap._core import thread_count

OPTIONS = {"neighbourhood": NEAR, "budget": 400, "seed": 5}
FEATURES = ["age", "pay.net", "a `b`", "town", "hours", "debt"]


def people(count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(count, 6)), columns=FEATURES)
    frame["age"] = rng.integers(18, 80, count)
    frame["town"] = rng.choice(["Leeds", "York", "Hull"], count)
    frame["debt"] = frame["debt"].where(rng.random(count) < 0.8)
    return frame


def watched_model(folder, crash_at=None):
    """A model that travels by value. It records each arrival, and each process's thread limit."""

    def arrive(model):
        with open(folder / f"arrivals {os.getpid()}", "a") as log:
            log.write("+")
        return model

    def restore():
        return arrive(Model())

    class Model:
        calls = 0

        def __reduce__(self):
            return restore, ()

        def __call__(self, x):
            self.calls += 1
            if os.getpid() != parent:
                (folder / f"threads {thread_count(0)}").touch()
                if self.calls == crash_at and not (folder / "crashed").exists():
                    (folder / "crashed").touch()
                    os._exit(1)
            mixed = x["pay.net"] * x["a `b`"] * x["hours"] * (x["town"] == "York")
            return x["age"] / 10 + mixed + x["debt"].fillna(3)

    parent = os.getpid()
    return Model()


@pytest.fixture(scope="module")
def frame():
    """The features in another order than the background's, with keys and a column to ignore."""
    rows = people(48, 1)[FEATURES[::-1]]
    return rows.assign(id=2**60 + np.arange(48), note="n").set_axis(np.arange(48) * 3)


def assert_matches(result, e):
    for field in ("values", "sampling_error", "background_error"):
        names = [f"{field.removesuffix('s')}_{name}" for name in e.feature_names]
        np.testing.assert_array_equal(result[names], getattr(e, field))
    np.testing.assert_array_equal(result["base_value"], e.base_values)
    np.testing.assert_array_equal(result["prediction"], e.predictions)
    np.testing.assert_array_equal(result["effective_references"], e.effective_references)
    np.testing.assert_array_equal(result["converged"], e.converged)


def arrivals(folder):
    return [path.read_text() for path in folder.glob("arrivals *")]


@pytest.mark.parametrize("partitions", [1, 5, 48])
def test_any_partitioning_of_a_dask_frame_gives_the_same_table(frame, partitions, tmp_path):
    explainer = ns.Explainer(watched_model(tmp_path), people(20, 0))
    lazy = dd.from_pandas(frame, npartitions=partitions)
    lazy, rows = lazy[lazy["age"] > 30], frame[frame["age"] > 30]
    explained = ns.distributed.explain_dask(explainer, lazy, keep=["id", "age"], options=OPTIONS)
    result = explained.compute(scheduler="threads")
    expected = explainer(rows[FEATURES], **OPTIONS)
    assert expected.sampling_error.any()
    assert_matches(result, expected)
    pd.testing.assert_frame_equal(result.iloc[:, :2], rows[["id", "age"]])
    assert result.dtypes.equals(explained.dtypes)


@pytest.mark.parametrize("kind", ["kernel", "tree", "deep", "smoother"])
def test_a_dask_array_is_explained_by_every_kind_of_explainer(kind):
    (explainer, options), rows = build(kind), table(11, seed=2)
    array = da.from_array(rows, chunks=((4, 0, 7), 5))
    result = ns.distributed.explain_dask(explainer, array, options=options).compute()
    e = explainer(rows, **options)
    assert list(result.index) == list(range(11))
    np.testing.assert_allclose(result.filter(regex="^value_"), e.values.reshape(11, -1), atol=1e-12)
    if e.output_names:
        name = f"value_{e.feature_names[3]}_{e.output_names[1]}"
        np.testing.assert_allclose(result[name], e.values[:, 3, 1], atol=1e-12)


def test_an_array_background_takes_all_columns_but_the_keys():
    explainer, rows = ns.Explainer(model, table(3)), table(5, seed=2)
    lazy = dd.from_pandas(pd.DataFrame(rows).add_prefix("c").assign(id=7), npartitions=2)
    result = ns.distributed.explain_dask(explainer, lazy, keep="id").compute()
    assert_matches(result, explainer(rows))


def test_mistakes_are_refused_before_any_row_is_read(frame, tmp_path):
    def unread():
        raise AssertionError("a partition was read")

    explainer = ns.Explainer(watched_model(tmp_path), people(20, 0))
    lazy = dd.from_delayed([dask.delayed(unread)()], meta=frame.iloc[:0])
    explain = ns.distributed.explain_dask
    assert "value_age" in explain(explainer, lazy, keep="id").columns
    with pytest.raises(TypeError, match="bugdet"):
        explain(explainer, lazy, options={"bugdet": 5})
    with pytest.raises(ValueError, match="table lacks: 'key'"):
        explain(explainer, lazy, keep="key")
    with pytest.raises(ValueError, match="lack the columns 'hours'"):
        explain(explainer, lazy.drop(columns="hours"))
    with pytest.raises(ValueError, match="duplicate names: 'prediction'"):
        explain(explainer, lazy.assign(prediction=1), keep="prediction")
    with pytest.raises(TypeError, match="Dask DataFrame"):
        explain(explainer, frame)
    with pytest.raises(TypeError, match="got a Lime"):
        explain(build("lime")[0], lazy)
    with pytest.raises(ValueError, match="no columns to keep"):
        explain(explainer, da.zeros((4, 6)), keep="id")


def test_the_thread_limit_holds_during_a_task_and_is_then_lifted():
    seen = set()

    def watching(rows):
        return rows[:, 0] * thread_count(0)

    explainer, array = ns.Explainer(watching, np.zeros((2, 2))), da.ones((4, 2), chunks=2)
    with threadpool_limits(3, user_api="openmp"):
        if thread_count(0) == 1:
            pytest.skip("built without OpenMP")
        for threads in (1, 2):
            lazy = ns.distributed.explain_dask(explainer, array, threads=threads)
            seen.add((threads, *set(lazy.compute(scheduler="sync")["prediction"])))
        assert thread_count(0) == 3
    assert seen == {(1, 1), (2, 2)}


def test_lightgbm_takes_its_thread_limit_as_the_manual_says():
    lightgbm = pytest.importorskip("lightgbm")
    rows = table(60)
    fitted = lightgbm.LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1).fit(rows, model(rows))
    explainer = ns.Explainer(fitted, rows[:3])
    result = ns.distributed.explain_dask(explainer, da.from_array(rows[:4], chunks=(2, -1)))
    np.testing.assert_array_equal(result.compute()["prediction"], fitted.predict(rows[:4]))


@pytest.mark.parametrize("cells", [[True, False, None, True], [1, "1", "x", 1], [1, 2, None, 1]])
def test_objects_that_dask_turned_into_text_are_refused(cells):
    rows = pd.DataFrame({"flag": pd.Series(cells, dtype=object), "x": [1.0, 2, 3, 4]})
    explainer = ns.Explainer(lambda d: (d.flag == 1) * d.x, rows)
    with pytest.raises(ValueError, match=r"'flag' has dtype string.*convert-string"):
        ns.distributed.explain_dask(explainer, dd.from_pandas(rows, 2))
    with dask.config.set({"dataframe.convert-string": False}):
        result = ns.distributed.explain_dask(explainer, dd.from_pandas(rows, 2)).compute()
    assert result["prediction"].tolist() == [1, 0, 0, 4]


def test_dasks_text_reaches_the_model_with_the_backgrounds_missing_cells():
    rows = pd.DataFrame({"town": pd.Series(["a", None, "b"], dtype=object), "x": [1.0, 2, 3]})
    explainer = ns.Explainer(lambda d: [cell is None for cell in d.town] * d.x, rows)
    result = ns.distributed.explain_dask(explainer, dd.from_pandas(rows, 2)).compute()
    assert result["prediction"].tolist() == [0, 2, 0]


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("crash_at", [None, 5])
def test_a_dask_cluster_agrees_even_if_a_worker_dies_part_way(client, frame, tmp_path, crash_at):
    explainer = ns.Explainer(watched_model(tmp_path, crash_at), people(20, 0))
    lazy = dd.from_pandas(frame, npartitions=16)
    result = ns.distributed.explain_dask(explainer, lazy, keep="id", options=OPTIONS).compute()
    assert_matches(result, explainer(frame[FEATURES], **OPTIONS))
    assert result["id"].equals(frame["id"])
    assert (tmp_path / "crashed").exists() == (crash_at is not None)
    assert [path.name for path in tmp_path.glob("threads *")] == ["threads 1"]
    if crash_at is None:
        assert set(arrivals(tmp_path)) == {"+"}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not (shutil.which("java") or os.getenv("JAVA_HOME")):
        pytest.skip("Spark needs Java")
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.execution.arrow.maxRecordsPerBatch": "5",
        "spark.executorEnv.OMP_NUM_THREADS": "3",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with SparkSession.builder.config(map=settings).getOrCreate() as session:
            yield session


def test_spark_agrees_for_any_partitioning(spark, frame, tmp_path):
    explainer = ns.Explainer(watched_model(tmp_path), people(20, 0))
    expected = explainer(frame[FEATURES], **OPTIONS)
    frame.to_parquet(tmp_path / "people.parquet", index=False)
    source = spark.read.parquet(str(tmp_path / "people.parquet"))
    with pytest.raises(TypeError, match="bugdet"):
        ns.distributed.explain_spark(explainer, source, options={"bugdet": 5})
    for partitions in (1, 7):
        lazy = ns.distributed.explain_spark(
            explainer, source.repartition(partitions), keep=["id", "pay.net"], options=OPTIONS
        )
        assert arrivals(tmp_path) == []
        result = pd.DataFrame(lazy.collect(), columns=lazy.columns).sort_values("id")
        assert_matches(result, expected)
        assert result["id"].tolist() == frame["id"].tolist()
        assert result["pay.net"].tolist() == frame["pay.net"].tolist()
        assert arrivals(tmp_path) in (["+"], ["+", "+"])
        for path in tmp_path.glob("arrivals *"):
            path.unlink()
    assert [path.name for path in tmp_path.glob("threads *")] == ["threads 1"]


def test_spark_takes_a_routed_estimator_and_names_each_rows_top_output(spark):
    rows = people(30, 0)[["age", "hours"]]
    fitted = GradientBoostingClassifier(n_estimators=2).fit(rows, np.digitize(rows.hours, [-1, 0]))
    explainer = ns.Explainer(fitted, rows, outputs="top")
    source = spark.createDataFrame(rows[:6].assign(id=range(6)))
    lazy = ns.distributed.explain_spark(explainer, source, keep="id", reasons=1)
    result = pd.DataFrame(lazy.collect(), columns=lazy.columns).sort_values("id")
    expected = explainer(rows[:6].assign(id=range(6)), keep="id").to_frame(reasons=1)
    assert result.to_dict("list") == expected.to_dict("list")
    assert result["output"].tolist() == fitted.predict(rows[:6]).astype(str).tolist()


@pytest.mark.parametrize(("zone", "price"), [("Asia/Tokyo", object), ("GMT+9", float)])
def test_spark_timestamps_and_decimals_are_read_as_in_a_collected_sample(spark, zone, price):
    spark.conf.set("spark.sql.session.timeZone", zone)
    source = spark.range(4, numPartitions=1).selectExpr(
        "id", "timestamp_seconds(id * 3600) as t", "cast(id * 1.1 as decimal(9, 2)) as price"
    )
    background = pd.DataFrame(
        {"t": pd.to_datetime(["1970-01-01 09:00"]), "price": pd.Series([Decimal("0.30")])}
    ).astype({"price": price})
    explainer = ns.Explainer(lambda d: d.t.dt.hour * d.price.astype(float), background)
    result = ns.distributed.explain_spark(explainer, source, keep="id").collect()
    np.testing.assert_allclose([row.prediction for row in result], [0, 11, 24.2, 39.6])
    with pytest.raises(
        ValueError, match="'price' has dtype string in the table, but holds numbers"
    ):
        ns.distributed.explain_spark(explainer, source.withColumn("price", source.t.cast("string")))
