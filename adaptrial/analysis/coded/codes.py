"""The codes that stand for a trial's arms: drawn for a ledger, or given for a data file."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice, product
from string import ascii_uppercase

from adaptrial.base.errors import InputError
from adaptrial.base.prose import key, listing, suggestion

Codes = Mapping[str, str]  # by arm, in the order of the codes

GROUP = "Group"
LONGEST_CODE = 30
MASK = "[arm]"
HOW_TO_GIVE = (
    "Draw one for each arm at random, and give the same ones at every meeting: --code ARM=CODE, "
    "or coded={ARM: CODE} in Python."
)


def drawn_codes(versions: Iterable[Sequence[str]], lot: Callable[[str], str]) -> Codes:
    """The arms that each version of a protocol adds take the next labels, in order of their lots.

    So an amendment changes no earlier code. A label that is a word of an arm's name is passed over.
    """
    codes, labels = dict[str, str](), None
    for arms in versions:
        words = {word for arm in arms for word in _words(arm)}
        labels = labels or _labels(words)
        added = sorted((arm for arm in arms if arm not in codes), key=lot)
        free = islice((label for label in labels if key(label) not in words), len(added))
        codes |= {arm: f"{GROUP} {label}" for arm, label in zip(added, free, strict=True)}
    return codes


def _labels(words: set[str]) -> Iterator[str]:
    """Where arms go by letters, one that is added later would be likely to take a code's."""
    if any(len(word) == 1 and word.isalpha() for word in words):
        return map(str, count(1))
    return ("".join(each) for size in count(1) for each in product(ascii_uppercase, repeat=size))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", key(name))


def given_codes(arms: Sequence[str], given: object) -> Codes:
    """A code of one or two characters, such as "K", stands for "Group K"."""
    if not (isinstance(given, Mapping) and given):
        raise InputError(f"codes: a data file has none of its own. {HOW_TO_GIVE}")
    texts = {str(arm): " ".join(str(code or "").split()) for arm, code in given.items()}
    for arm, text in texts.items():
        if arm not in arms:
            raise InputError(f"codes: {arm!r} is not an arm. {suggestion(arm, arms)}")
        if len(text) > LONGEST_CODE or not text.isprintable():
            raise InputError(f"codes: give {arm} a plain one, of up to {LONGEST_CODE} characters.")
    if lacking := [arm for arm in arms if not texts.get(arm)]:
        raise InputError(f"codes: there is none for {listing(lacking)}. {HOW_TO_GIVE}")
    codes = {arm: f"{GROUP} {text}" if len(text) <= 2 else text for arm, text in texts.items()}
    if len(set(map(key, codes.values()))) < len(codes):
        raise InputError("codes: two arms have the same one. Give each its own.")
    for code in codes.values():
        if masked(code, arms) != code:
            raise InputError(f"codes: {code!r} has an arm's name in it. Choose another.")
    return dict(sorted(codes.items(), key=lambda pair: (len(pair[1]), key(pair[1]))))


def masked(text: str, arms: Sequence[str]) -> str:
    """With the same mark in place of any arm's name. In a name such as "A", case matters."""
    spaced = ("[\\W_]+".join(map(re.escape, _words(arm))) for arm in arms if len(arm) > 2)
    names = [f"(?i:{each})" for each in spaced if each]
    names += [re.escape(arm) for arm in arms]
    longest_first = "|".join(sorted(names, key=len, reverse=True))
    return re.sub(rf"(?<![^\W_])(?:{longest_first})(?![^\W_])", MASK, text)
