"""True Shapley values of PyTorch networks: MNIST by pixel, tables, and the intervals."""

import argparse

from benchmarks.gradients import intervals, pixels, tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {"pixels": pixels.main, "tables": tables.main, "intervals": intervals.main}
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--quick", action="store_true", help="a few seconds, on bundled data")
    options = parser.parse_args()
    for name, part in parts.items():
        if options.only in (None, name):
            part(options.quick)
