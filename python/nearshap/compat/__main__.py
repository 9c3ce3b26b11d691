"""`python -m nearshap.compat script.py`, or `-m module`: runs it with shap patched."""

import argparse
import runpy
import sys
from pathlib import Path

from nearshap.compat import patch


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m nearshap.compat", description="Run a program with shap's explainers on nearshap."
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    parser.add_argument("program", nargs=argparse.PARSER, help="a script, and its own arguments")
    options = parser.parse_args()
    sys.argv, name = options.program, options.program[0]
    if not (options.is_module or Path(name).exists()):
        parser.error(f"there is no script {name!r}; for a module, put -m before its name")
    patch()
    if options.is_module:
        runpy.run_module(name, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(name).resolve().parent)  # as Python does for a script
        runpy.run_path(name, run_name="__main__")


if __name__ == "__main__":
    main()
