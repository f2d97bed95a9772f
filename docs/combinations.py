"""Writes combinations.md from the table of incompatibilities. Run it with `make combinations`."""

from collections import defaultdict
from pathlib import Path

from adaptrial.protocol import features as f
from adaptrial.protocol.incompatibilities import TABLE, Kind

PAGE = Path(__file__).with_suffix(".md")
FAMILIES = {"Count": f.COUNT, "Ordinal": f.ORDINAL, "Survival": f.SURVIVAL}
SHOWN = {
    **FAMILIES,
    "Covariates": f.COVARIATES,
    "Periods": f.PERIODS,
    "Hierarchical": f.HIERARCHICAL,
    "Response-adaptive": f.RAR,
    "Blocks": f.BLOCKS,
    "Delay": f.DELAY,
    "Looks by time": f.BY_TIME,
    "Late arms": f.LATE_ARMS,
    "Alpha spending": f.ALPHA_SPENDING,
    "Predictive": f.PREDICTIVE,
    "Personalized": f.CARA,
    "Re-estimation": f.REESTIMATION,
    "Dose curve": f.DOSE_CURVE,
    "SMART": f.SMART,
    "Several endpoints": f.SEVERAL_ENDPOINTS,
    "Testing order": f.TESTING_ORDER,
}
MARKS = {None: "✓", Kind.UNSUPPORTED: "no", Kind.MEANINGLESS: "×"}
INTRODUCTION = """\
<!-- Written by `make combinations`, from adaptrial/protocol/incompatibilities.py. -->
# Combining features

Any features can be combined in one protocol, apart from the pairs on this page. `adaptrial check`,
`at.Protocol(...)` and `at.Protocol.load` report all of a protocol's problems at once.

```python
import adaptrial as at

try:
    at.Protocol(
        arms=["A", "B"],
        outcome=at.Binary(better="higher"),
        schedule=at.Schedule([100, 200], follow_up=12),
        decisions=at.Decisions(futility=0.9),
    )
except at.ProtocolError as error:
    for each in error.problems:
        print(each.field, each.problem)
```

The error's own `field` and `problem` are those of the first. A field whose value cannot be read
is reported before the parts are checked against each other, so mending it may bring more to light.

## The matrix

The columns are numbered as the rows are.
✓ means that the two go together, "no" that the pair is not supported, and × that it has no
statistical meaning. Some pairs need a third setting, which the lists below give.
"""


def kind_of(one, other):
    """Why the table refuses a pair, or None if it does not."""
    if one in FAMILIES.values() and other in FAMILIES.values():
        return Kind.MEANINGLESS  # an endpoint has one type
    for row in TABLE:
        first, second = ((each, *each.covers) for each in (row.feature, row.other))
        if (one in first and other in second) or (other in first and one in second):
            return row.kind
    return None


def table(rows):
    lines = [f"| {' | '.join(cells)} |" for cells in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def matrix():
    features = list(SHOWN.values())
    rows = [["", "Field", *(str(number) for number in range(1, len(features)))]]
    for index, (label, feature) in enumerate(SHOWN.items()):
        cells = [MARKS[kind_of(feature, other)] for other in features[:index]]
        blanks = [""] * (len(features) - 1 - index)
        rows.append([f"{index + 1}. {label}", f"`{feature.field}`", *cells, *blanks])
    return table(rows)


def reasons(kind):
    others = defaultdict(list)
    for row in TABLE:
        if row.kind is kind:
            others[row.feature.name, row.reason].append(row.other.name)
    rows = [
        [name[0].upper() + name[1:], "; ".join(names), reason[0].upper() + reason[1:]]
        for (name, reason), names in others.items()
    ]
    return table([["Feature", "With", "Reason"], *rows])


def page():
    parts = [
        INTRODUCTION.rstrip(),
        matrix(),
        "## Pairs that are not supported",
        reasons(Kind.UNSUPPORTED),
        "## Pairs that have no statistical meaning",
        reasons(Kind.MEANINGLESS),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
