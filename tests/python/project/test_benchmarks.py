"""The benchmarks check their own answers; running them small keeps them working."""

import importlib
import sys

import pytest

from benchmarks import NAMES


@pytest.mark.parametrize(
    "name",
    [
        *NAMES,
        "release",
        "networks",
        "gradients",
        "single_baseline.race",
        "single_baseline.deletion",
    ],
)
def test_a_quick_run_prints_its_table(name, tmp_path, monkeypatch, capsys):
    if name in ("networks", "gradients"):
        pytest.importorskip("captum")
    if name == "questions":
        pytest.importorskip("sage")
    if name == "pipeline":
        pytest.importorskip("polars", "1.1", reason="scikit-learn 1.4 cannot fit it on polars 1.0")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NEARSHAP_DATA", raising=False)
    monkeypatch.setattr(sys, "argv", [name, "--quick"])
    importlib.import_module(f"benchmarks.{name}").main()
    assert "| --- |" in capsys.readouterr().out
