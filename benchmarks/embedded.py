"""One row at a time from C: trees beside their libraries' own calls, and a Pipeline beside Python.

It needs the installed C library in build/release, which `make install-c` puts there.
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import xgboost

import nearshap as ns
from benchmarks.helpers.measure import print_table, relative_error, rounded, timed
from benchmarks.helpers.workloads import Array, Workload, workload
from benchmarks.pipeline import adult, fit
from nearshap._explainers.saved.reading import load_model

_PREFIX = Path("build/release").resolve()
_REFERENCES, _ROWS, _CALLS = 2_000, 5_000, 1_000_000


def libraries() -> list[str]:
    peers = [next(Path(m.__path__[0]).glob("lib/lib*.so")) for m in (lightgbm, xgboost)]
    return [str(path) for path in (next(_PREFIX.glob("lib*/libnearshap.so")), *peers)]


def compiled(folder: Path) -> Path:
    source, program = Path(__file__).with_suffix(".c"), folder / "embedded"
    command = ["cc", "-std=c99", "-O2", f"-I{_PREFIX}/include", source, *libraries()]
    subprocess.run([*map(str, command), "-o", program], check=True)
    return program


def from_c(program: Path, library: str, X: Array, calls: int) -> tuple[Array, list[str]]:
    """Runs the program on the files beside it.

    Gives each side's values, base value and microseconds for each row, and the peaks of memory.
    """
    model, trees, rows, values = map(program.with_name, ("model.json", "trees", "rows", "values"))
    X.tofile(rows)
    arguments = [program, library, model, trees, rows, values, *X.shape, calls]
    # XGBoost's wheel has no file under the library's own name, so a search would not find it.
    environment = {**os.environ, "LD_PRELOAD": ":".join(libraries())}
    peaks = subprocess.check_output([str(argument) for argument in arguments], env=environment)
    memory = [f"{int(kibibytes) / 1024:.1f}" for kibibytes in peaks.split()] or ["", ""]
    return np.fromfile(values).reshape(-1, len(X), X.shape[1] + 2), memory


def race(program: Path, load: Workload, library: str, fitted: Any, calls: int) -> list[object]:
    """After the timed calls come `calls` more, over which the memory is watched."""
    X = np.ascontiguousarray(load.test[:_ROWS])
    (fitted.booster_ if library == "LightGBM" else fitted).save_model(
        program.with_name("model.json")
    )
    explainer = ns.TreeExplainer(fitted, load.background(_REFERENCES))
    explainer.save(program.with_name("trees"))
    (ours, theirs), memory = from_c(program, library, X, calls)
    e = explainer(X)
    assert relative_error(ours[:, :-2], e.values) < 1e-12
    assert relative_error(theirs[:, :-1].sum(1), e.predictions) < 1e-5
    own, peer = (np.percentile(side[:, -1], [50, 99]) for side in (ours, theirs))
    return [library, *own, *peer, *map(rounded, peer / own), *memory]


def beside_python(program: Path) -> None:
    frame, target = adult()
    pipeline = fit(frame, list(frame.select_dtypes(exclude="number")), target, 100)
    explainer, rows = ns.Explainer(pipeline, frame, threads=1), frame[:_ROWS]
    explainer.save(program.with_name("trees"))
    coded = load_model(program.with_name("trees"))._columns.encode(
        explainer._background.align(rows)
    )
    sides, _ = from_c(program, "none", coded, 0)
    explainer(frame[-_ROWS:], progress=False)  # warm, as the C program is by its second side
    e, seconds = timed(lambda: explainer(rows, progress=False))
    assert all(relative_error(side[:, :-2], e.values) < 1e-9 for side in sides)
    single, batch = (float(side[:, -1].mean()) for side in sides)
    times = {
        "Python, all rows": 1e6 * seconds / len(rows),
        "C, all rows": batch,
        "C, one row": single,
    }
    lines = [
        [name, each, rounded(each / times["Python, all rows"])] for name, each in times.items()
    ]
    title = f"The Adult Pipeline's probability, one thread, {len(frame):,} references"
    print_table(title, ["Call", "µs for a row", "Times the first"], lines)


def main() -> None:
    load = workload("adult")
    booster = xgboost.XGBClassifier(n_estimators=100).fit(load.train, load.targets)
    with tempfile.TemporaryDirectory() as folder:
        program = compiled(Path(folder))
        table = [
            race(program, load, "LightGBM", load.fitted, _CALLS),
            race(program, load, "XGBoost", booster, 0),
        ]
        beside_python(program)
    times = [f"{side} {kind} µs" for side in ("nearshap", "Peer") for kind in ("median", "p99")]
    memory = [f"Peak MiB by call {calls:,}" for calls in (_CALLS // 100, _CALLS)]
    header = ["Trees and peer", *times, "Median speed-up", "p99 speed-up", *memory]
    print_table(f"From C, one thread: adult, 100 trees, {_REFERENCES:,} references", header, table)


if __name__ == "__main__":
    main()
