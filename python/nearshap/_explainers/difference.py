"""`nearshap.explain_difference`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from numpy.typing import ArrayLike, DTypeLike

from nearshap._data import Background, Column, Groups, Summary, Table
from nearshap._engine import DEFAULT_TOL, Outputs
from nearshap._explainers.asking.asked import AskedModel
from nearshap._explainers.asking.classes import Wanted
from nearshap._explainers.asking.functions import Output, function_for
from nearshap._explainers.base import model_name
from nearshap._explainers.one_call import explain, own_background
from nearshap._explainers.questions.two_models import Difference, Member
from nearshap._results.explanation import Explanation
from nearshap._weighting.neighbourhood import Neighbourhood


def explain_difference(
    model: object,
    other: object,
    X: Table,
    background: Table | Summary | None = None,
    *,
    output: Output = "auto",
    outputs: Outputs = None,
    weights: ArrayLike | None = None,
    fixed_background: bool | None = None,
    groups: Groups | None = None,
    categorical: Sequence[Column] | None = None,
    feature_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    method: Literal["auto", "exact", "sampling", "kernel"] = "auto",
    dtype: DTypeLike | None = None,
    batch_rows: int | None = None,
    concurrency: int = 1,
    threads: int | None = None,
    neighbourhood: Neighbourhood | None = None,
    budget: int | None = None,
    tol: float | None = DEFAULT_TOL,
    seed: int = 0,
    select: int | None = None,
    penalty: float | None = None,
    background_error: bool = True,
    learn: bool | Literal["auto"] = "auto",
    progress: bool | None = None,
) -> Explanation:
    """Explain, for each row of `X`, the output of `model` less that of `other`.

    The difference is explained as one model, with the options of `explain`. So `tol` and both
    errors are those of the difference. It is exact if both models would be, and evaluated in the
    core if both can be read. A model that was fitted on only some of a frame's columns gets those.
    """
    table = own_background(model, X) if background is None else background
    references = Background(table, dtype=dtype)
    wanted = Wanted(outputs, output_names, second_only=True)
    functions = [function_for(each, output) for each in (model, other)]
    difference = Difference(
        *(Member(AskedModel(each, wanted, table), references.rows) for each in functions)
    )
    e = explain(
        difference,
        X,
        table,
        weights=weights,
        fixed_background=fixed_background,
        groups=groups,
        categorical=categorical,
        feature_names=functions[0].names_for(table, feature_names),
        method=method,
        dtype=dtype,
        batch_rows=batch_rows,
        concurrency=concurrency,
        threads=threads,
        neighbourhood=neighbourhood,
        budget=budget,
        tol=tol,
        seed=seed,
        select=select,
        penalty=penalty,
        background_error=background_error,
        learn=learn,
        progress=progress,
    )
    first, second = model_name(model), model_name(other)
    names = difference.names
    return replace(
        e,
        output=f"difference in {difference.function.output}",
        output_name=names[0] if names and e.output_names is None else None,
        compared=f"the first {first} less the second"
        if first == second
        else f"{first} less {second}",
    )
