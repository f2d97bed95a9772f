"""Ways to spoil a document or a file. A reader must give a result, or our own error."""

import datetime
import math
from contextlib import suppress
from functools import partial

from hypothesis import strategies as st

import adaptrial as at

refusable = partial(suppress, at.InputError, at.FitError)

PLAIN = [
    0,
    1,
    -1,
    2,
    3,
    7,
    0.5,
    -0.5,
    1e-300,
    1e300,
    10**18,
    True,
    False,
    "",
    " ",
    "A",
    "1",
    "é\n=",
]
NESTED = [[], [1], [0.5, 0.5], ["A", "B"], [[1]], [{}], {}, {"A": 1}, {"A": {"B": []}}]
TOML_VALUES = [*PLAIN, *NESTED, math.nan, math.inf, datetime.date(2020, 1, 1), datetime.time(1)]
JSON_VALUES = [*PLAIN, *NESTED, None]


def places(value):
    """Each container and key, at every depth."""
    if isinstance(value, dict | list):
        for name in list(value) if isinstance(value, dict) else range(min(len(value), 4)):
            yield value, name
            yield from places(value[name])


def spoil(draw, document, values):
    """One value is replaced, by an odd one or by another of the document's, or is removed."""
    every = list(places(document))
    holder, name = draw(st.sampled_from(every))
    own = [part[k] for part, k in every if not isinstance(part[k], dict | list)]
    new = draw(st.sampled_from(values) | st.sampled_from([*own, ...]) | st.just(...))
    if new is ...:
        del holder[name]
    else:
        holder[name] = new


def spoiled_bytes(draw, content):
    """With a short run of bytes replaced, or cut off there."""
    start = draw(st.randoms(use_true_random=True)).randrange(len(content))
    end = start + draw(st.sampled_from([1, 0, 2, 4, 50, len(content)]))
    new = draw(
        st.sampled_from([b"", b"\0", b"\xff", b'"', b",", b"\n", b"9"]) | st.binary(max_size=4)
    )
    return content[:start] + new + content[end:]
