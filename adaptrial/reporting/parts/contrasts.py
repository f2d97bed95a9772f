"""Contrasts in a forest plot."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from adaptrial.base.prose import capital
from adaptrial.decisions import Superiority
from adaptrial.models.scales import is_ratio, unlink
from adaptrial.protocol import Protocol
from adaptrial.reporting.cells import EstimateFormatter, favors, measure
from adaptrial.reporting.document import Document
from adaptrial.reporting.figures.intervals import forest
from adaptrial.reporting.figures.style import shortened

MOST_CONTRASTS = 12


def pairs(frame: pd.DataFrame, focus: str | None, most: int = MOST_CONTRASTS) -> pd.DataFrame:
    """The rows of a few contrasts: all if they fit, and otherwise first those of the focus.

    They come together by what they are compared with.
    """
    every = frame[["arm", "versus"]].drop_duplicates()
    involved = every[(every["arm"] == focus) | (every["versus"] == focus)]
    if len(every) > most and len(involved) > 1:
        every = involved
    elif len(every) > most:
        every = every.loc[sorted([*involved.index, *every.index.difference(involved.index)][:most])]
    every = every.head(most)
    return every[["versus"]].drop_duplicates().merge(every).merge(frame)[frame.columns]


def named(frame: pd.DataFrame) -> list[str]:
    names = zip(frame["arm"], frame["versus"], strict=True)
    return [f"{shortened(arm, 64)} against {shortened(versus, 64)}" for arm, versus in names]


def margins(protocol: Protocol) -> dict[str, float]:
    """Any margin against the control, by its scale, as a value of the contrast."""
    rule = protocol.decisions.rule(Superiority)
    if not (rule and protocol.against_control and protocol.superiority_margin):
        return {}
    linked = protocol.superiority_margin * protocol.outcome.direction_on(rule.on)
    return {rule.on: float(unlink(np.array(linked), rule.on))}


def draw(
    protocol: Protocol, frame: pd.DataFrame, axis: str = "", margin: float | None = None
) -> Callable[[], object]:
    scale = frame["scale"].iloc[0]
    title = capital(measure(protocol, scale)) + axis
    return partial(forest, frame, title, float(is_ratio(scale)), is_ratio(scale), margin)


def figure(
    document: Document, protocol: Protocol, caption: str, frame: pd.DataFrame, focus: str | None
) -> None:
    shown = pairs(frame, focus)
    texts = [EstimateFormatter(protocol, frame).both(row) for row in shown.itertuples()]
    is_common = shown["versus"].nunique() == 1
    labels = shown["arm"] if is_common else named(shown)
    against = f" Each arm is set against {shown['versus'].iloc[0]}." if is_common else ""
    some = (
        f" It shows {len(shown)} of the {len(frame)} contrasts." if len(shown) < len(frame) else ""
    )
    caption = f"{caption}{against} {favors(protocol, frame['scale'].iloc[0])}{some}"
    margin = margins(protocol).get(frame["scale"].iloc[0])
    if margin is not None:
        caption += f" The dashed line is the {protocol.in_words('superiority')} margin."
    lines = shown.assign(label=labels, text=texts)
    document.figure("contrasts", caption, draw(protocol, lines, margin=margin))
