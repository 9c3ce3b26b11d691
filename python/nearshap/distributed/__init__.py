"""Explains the tables of Dask and Spark lazily. The engine schedules the work, and retries it."""

from nearshap.distributed._dask import explain_dask
from nearshap.distributed._spark import explain_spark

__all__ = ["explain_dask", "explain_spark"]
