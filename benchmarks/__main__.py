"""Runs the kernels' suite, then each benchmark in a fresh process."""

import subprocess
import sys

from benchmarks import NAMES

subprocess.run([sys.executable, "-m", "pytest", "-q", "benchmarks"], check=True)
for name in NAMES:
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
