"""The Adult Pipeline in production: one request, saving it, and a file of a million rows."""

import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

import nearshap as ns
from benchmarks.helpers.measure import is_quick, print_table, rounded, timed
from benchmarks.pipeline import adult, fit, generated

_REASONS = 4


def requests(pipeline: Any, frame: pd.DataFrame, count: int) -> None:
    explainer, records = ns.Explainer(pipeline, frame), frame[:count].to_dict("records")
    explainer(records[0]).reasons(_REASONS)
    ours, theirs = [], []
    for k, record in enumerate(records):
        row = frame[k : k + 1]
        theirs.append(timed(lambda: pipeline.predict_proba(row))[1])  # noqa: B023 (called at once)
        ours.append(timed(lambda: explainer(record).reasons(_REASONS))[1])  # noqa: B023
    with tempfile.TemporaryDirectory() as folder:
        _, saving = timed(lambda: explainer.save(Path(folder) / "saved.trees"))
    header = ["References", "Request ms", "p95", "`predict_proba` ms", "Ratio", "Saving s"]
    times = [1e3 * median(ours), 1e3 * float(np.percentile(ours, 95)), 1e3 * median(theirs)]
    line = [len(frame), *times, rounded(median(ours) / median(theirs)), saving]
    print_table("One warm request as a dict, with four reasons", header, [line])


def _written(explainer: ns.Explainer, source: Path, folder: Path) -> tuple[float, float]:
    """The seconds, and the most megabytes that this process has held."""
    explainer(explainer._background.rows.slice(0, 100).data)  # warm, as the other side is
    _, seconds = timed(
        lambda: explainer.write(source, folder, keep="id", reasons=_REASONS, progress=False)
    )
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def batches(pipeline: Any, frame: pd.DataFrame, jobs: list[tuple[Any, int, str]]) -> None:
    lines, rng = [], np.random.default_rng(0)
    for output, count, suffix in jobs:
        # Each column is drawn by itself, so that few rows repeat.
        rows = pd.DataFrame(
            {name: frame[name].take(rng.integers(len(frame), size=count)).array for name in frame}
        )
        explainer = ns.Explainer(pipeline, frame, output=output)
        explainer(rows[:100])
        e, alone = timed(lambda: explainer(rows, progress=False))  # noqa: B023 (called at once)
        context = multiprocessing.get_context("forkserver")  # whose memory does not count ours
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context) as process:
            source, keyed = Path(folder) / f"rows{suffix}", rows.assign(id=np.arange(count))
            (keyed.to_csv if suffix == ".csv" else keyed.to_parquet)(source, index=False)
            seconds, peak = process.submit(
                _written, explainer, source, Path(folder) / "out"
            ).result()
            found = pd.read_parquet(Path(folder) / "out", columns=[f"value_{frame.columns[0]}"])
        np.testing.assert_allclose(found.to_numpy()[:, 0], e.values[:, 0], atol=1e-12)
        lines.append([e.output, count, suffix, alone, seconds, rounded(seconds / alone), peak])
    header = ["Output", "Rows", "From", "Explaining s", "`write` s", "Ratio", "Peak MiB"]
    print_table("A file of rows, with a key and four reasons", header, lines)


def main() -> None:
    quick = is_quick(__doc__)
    frame, target = generated() if quick else adult()
    pipeline = fit(frame, list(frame.select_dtypes(exclude="number")), target, 5 if quick else 100)
    requests(pipeline, frame, 2 if quick else 200)
    full = [("raw", 100_000, ".csv"), ("raw", 1_000_000, ".csv"), ("raw", 1_000_000, ".parquet")]
    batches(pipeline, frame, [("raw", 200, ".csv")] if quick else [*full, ("auto", 20_000, ".csv")])


if __name__ == "__main__":
    main()
