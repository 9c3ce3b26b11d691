"""Runs the README's first Python example against an installed nearshap."""

import re
import sys
from pathlib import Path

import nearshap

package = Path(nearshap.__file__).resolve().parent
assert package.is_relative_to(Path(sys.prefix).resolve()), f"{package} is not an installed copy"
assert (package / "py.typed").exists()
readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
exec(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0], {"__name__": "__main__"})
