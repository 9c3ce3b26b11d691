"""The oldest supported version of every library that nearshap reads or uses."""

import re
import sys
from functools import cache

# By the name that each is imported as: the name that it is installed as, and the version. The
# dependency group "oldest" in pyproject.toml pins these for `make test-oldest`.
OLDEST = {
    "catboost": ("catboost", "1.2.1"),
    "dask": ("dask", "2025.1.0"),
    "joblib": ("joblib", "1.3.0"),
    "lightgbm": ("lightgbm", "4.0.0"),
    "matplotlib": ("matplotlib", "3.8.0"),
    "narwhals": ("narwhals", "2.0.0"),
    "numpy": ("numpy", "1.26.0"),
    "pandas": ("pandas", "2.1.0"),
    "polars": ("polars", "1.0.0"),
    "pyarrow": ("pyarrow", "14.0.1"),
    "pyspark": ("pyspark", "3.5.0"),
    "scipy": ("scipy", "1.11.1"),
    "sentencex": ("sentencex", "1.0.32"),
    "shap": ("shap", "0.45.0"),
    "skimage": ("scikit-image", "0.22.0"),
    "sklearn": ("scikit-learn", "1.4.0"),
    "threadpoolctl": ("threadpoolctl", "3.1.0"),
    "torch": ("torch", "2.4.0"),
    "tqdm": ("tqdm", "4.60.0"),
    "xgboost": ("xgboost", "2.0.0"),
}
# Only for a causal model, whose cache is read. A pipeline of texts or images may be of any version.
OLDEST_TRANSFORMERS = "5.0.0"


@cache
def _release(version: str) -> tuple[int, ...]:
    """The first three numbers of a version such as "2.4.0rc1+cpu", with 0 for any it lacks."""
    match = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?", version)
    return tuple(map(int, match.groups("0"))) if match else ()


def older_than(library: str, version: str) -> bool:
    """Whether an imported library is older than `version`. One that states no version is not."""
    found = _release(getattr(sys.modules.get(library), "__version__", ""))
    return bool(found) and found < _release(version)


def require_supported(module: str) -> None:
    """Refuse the library that an imported `module` belongs to, if it is too old."""
    library = module.partition(".")[0]
    if library in OLDEST and older_than(library, OLDEST[library][1]):
        package, oldest = OLDEST[library]
        raise ImportError(
            f"nearshap needs {package} {oldest} or later, but {sys.modules[library].__version__} "
            f'is installed; run pip install --upgrade "{package}>={oldest}"'
        )


def is_instance(data: object, module: str, name: str) -> bool:
    """`isinstance` for a class of a library that is not imported unless the user has done so.

    Users' tables and models are recognised through this, so it refuses those of too old a library.
    """
    found = isinstance(data, getattr(sys.modules.get(module), name, ()))
    if found:
        require_supported(module)
    return found
