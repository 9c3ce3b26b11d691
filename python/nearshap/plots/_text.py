"""A text with its words highlighted by their values."""

from collections.abc import Sequence
from html import escape

import numpy as np

from nearshap._results.explanation import Explanation, check_explanation
from nearshap.plots import _canvas as draw
from nearshap.plots import _select as select

# The opacity of the strongest highlight, under which dark and light text both stay legible.
_OPACITY = 0.65
_TEXT_STYLE = "white-space:pre-wrap;overflow-wrap:anywhere;line-height:1.9;font-size:1.1em"
_NOTE_STYLE = "font-size:0.85em;opacity:0.75"
_UNSURE_STYLE = "text-decoration:underline dotted #aaa 1px;text-underline-offset:0.3em"


class Html(str):
    """A string of HTML, which a notebook draws."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        return str(self)


def text(
    e: Explanation | Sequence[Explanation],
    *,
    output: int | str | None = None,
    level: float | None = 0.95,
) -> Html:
    """The texts of `TextExplainer`, with each player coloured by its value.

    A result of `ContextExplainer` shows the context once for each sentence of the answer.
    It needs no matplotlib. The result is a string of HTML that a notebook draws, and that can go
    into a file or a page as it is: it has no scripts, and is plain ASCII. Pointing at a word shows
    its value and interval. Several texts share one scale of colours.
    """
    results = e if isinstance(e, Sequence) else [e]
    parts = [
        select.one_row(each, None, chosen, needs_features=False)
        for each in results
        for chosen in _outputs(each, output)
    ]
    limit = max((np.abs(part.values).max(initial=0) for part in parts), default=0)
    page = "\n".join(_block(part, limit or 1.0, level) for part in parts)
    return Html(page.encode("ascii", "xmlcharrefreplace").decode())


def _outputs(e: Explanation, output: int | str | None) -> Sequence[int | str | None]:
    check_explanation(e, "this plot")
    every_sentence = output is None and e.answer is not None and e.output_names is not None
    return range(e.shape[-1]) if every_sentence else [output]


def _heading(e: Explanation) -> str:
    """The sentence of an answer whose sources are shown, if it is one."""
    if e.answer is None or e.answer_spans is None:
        return ""
    sentence = escape(e.answer[slice(*e.answer_spans[0])])
    return f'<div dir="auto" style="{_TEXT_STYLE};font-weight:bold">{sentence}</div>'


def _block(e: Explanation, limit: float, level: float | None) -> str:
    if e.text is None or e.spans is None:
        raise ValueError("this plot needs a result of TextExplainer; for a table, use waterfall")
    values, widths = e.values[0], select.half_widths(e, level)[0]
    pieces, position = [], 0
    for j in np.argsort(e.spans[:, 0]):
        start, stop = e.spans[j]
        pieces.append(escape(e.text[position:start]))
        pieces.append(_highlight(e.text[start:stop], values[j], widths[j], limit))
        position = stop
    pieces.append(escape(e.text[position:]))
    base, prediction = draw.number(e.base_values[0]), draw.number(e.predictions[0])
    notes = [
        escape(f"{e.output}: {prediction}, from {base} with everything hidden"),
        f'<span style="{_colour(1)}">raises</span> or <span style="{_colour(-1)}">lowers</span> '
        f"it by up to {draw.number(limit)}" * bool(values.any()),
    ]
    if level is not None and (widths > np.abs(values)).any():
        notes.append(f"dotted where the {100 * level:g}% interval takes in 0")
    return (
        f'<div style="font-family:sans-serif;margin:0.8em 0">{_heading(e)}'
        f'<div dir="auto" style="{_TEXT_STYLE}">{"".join(pieces)}</div>'
        f'<div style="{_NOTE_STYLE}">{"; ".join(filter(None, notes))}</div></div>'
    )


def _highlight(piece: str, value: float, width: float, limit: float) -> str:
    style = _colour(value / limit) + f";{_UNSURE_STYLE}" * bool(width > abs(value))
    title = draw.number(value, "+") + f" ± {draw.number(width)}" * bool(width)
    return f'<span style="{style}" title="{title}">{escape(piece)}</span>'


def _colour(share: float) -> str:
    hue = draw.POSITIVE if share > 0 else draw.NEGATIVE
    red, green, blue = bytes.fromhex(hue[1:])
    return f"background:rgba({red},{green},{blue},{_OPACITY * abs(share):.3f});border-radius:3px"
