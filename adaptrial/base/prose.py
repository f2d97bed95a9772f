"""Numbers, lists and suggestions as they should read in a sentence."""

import math
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches


def listing(items: Iterable[object], conjunction: str = "and", most: int = 12) -> str:
    """'a, b and c'. A long list is cut short, and says by how much."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def capital(text: str) -> str:
    """A first word with capitals of its own, such as eGFR, is left as it is."""
    first = text.partition(" ")[0]
    return text if first != first.lower() else text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def out_of(events: float, size: float) -> str:
    return f"{events:,.0f}/{size:,.0f}"


def percent(fraction: float) -> str:
    return f"{100 * fraction:.5g}%"


def probability(value: float, decimals: int = 4) -> str:
    """Never rounded to 0 or 1."""
    least = 10.0**-decimals
    if 0 < value < least:
        return f"<{least:.{decimals}f}"
    return f">{1 - least:.{decimals}f}" if 1 - least < value < 1 else number(value, decimals)


def uncertain(value: float, decimals: int = 4) -> str:
    """A probability that is 0 or 1 only by rounding."""
    return probability(min(max(value, 1e-300), 1 - 1e-16), decimals)


def with_error(value: float, error: float) -> str:
    """A simulated probability."""
    if value in (0, 1) or math.isnan(value):
        return {0.0: "none", 1.0: "all"}.get(value, "–")
    decimals = max(3, decimals_for(error) - 1)
    return f"{probability(value, decimals)} ({number(error, decimals)})"


def threshold(value: float) -> str:
    """As it was typed or, if it was computed, to four digits of its distance from 0 or 1."""
    typed = f"{value:.12g}"
    if len(typed) < 12:
        return typed
    return f"{value:.{min(decimals_for(min(value, 1 - value)) + 2, 15)}f}"


def beside(value: float, bound: float) -> str:
    """A probability, with the decimals that show on which side of a threshold it lies."""
    for decimals in range(4, 12):
        shown = float(probability(value, decimals).lstrip("<>").replace("–", "nan"))
        if (shown - bound) * (value - bound) > 0 or not abs(value - bound) > 0:
            break
    return probability(value, decimals)


def decimals_for(precision: float) -> int:
    """How many decimals show `precision` to two significant digits."""
    return max(0, 1 - math.floor(math.log10(precision))) if 0 < precision < math.inf else 3


def number(value: float, decimals: int) -> str:
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    return "–" if math.isnan(value) else f"{value:z,.{decimals}f}"


def significant(value: float, digits: int) -> str:
    """With no exponent for a large number, unless it is vast.

    >>> significant(2114.6, 3), significant(0.25, 3)
    ('2,115', '0.25')
    """
    return number(value, 0) if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value:.{digits}g}"


def decimals_of(widths: Iterable[float]) -> int:
    """For a column of intervals: enough for the narrowest."""
    return decimals_for(min((width for width in widths if 0 < width < 1e300), default=0.1)) + 1


def interval(lower: float, upper: float, decimals: int) -> str:
    return "–" if math.isnan(lower) else f"{number(lower, decimals)} to {number(upper, decimals)}"


def key(text: object) -> str:
    """What is left of a name once letter case, stray spaces and Unicode forms are set aside."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def suggestion(given: object, valid: Iterable[str]) -> str:
    """The nearest valid spelling, if one is near, and the whole choice."""
    choices = {choice.casefold(): choice for choice in valid}
    near = get_close_matches(str(given).casefold()[:200], choices, n=1, cutoff=0.6)
    hint = f"Did you mean {choices[near[0]]!r}? " if near else ""
    return f"{hint}Choose from {listing(choices.values(), 'or', most=20)}."
