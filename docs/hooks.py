"""Fills in the API reference when the site is built.

The code's own classes have members for the engine. Only those that the manual uses are public.
"""

import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

MANUAL = " ".join(page.read_text(encoding="utf-8") for page in Path(__file__).parent.glob("*.md"))
USED = set(re.findall(r"\b[a-zA-Z]\w+\)?\.(\w+)|`(\w+)\(", MANUAL))
PUBLIC = {name for pair in USED for name in pair}


def call(name, function):
    if isinstance(function, property | cached_property):
        return name
    parts = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parts if p.name != "self" and p.name[0] != "_"]
    return f"{name}{inspect.Signature(plain)}".replace("Ellipsis", "...")


def about(thing):
    text, marker, example = (inspect.getdoc(thing) or "").partition(">>>")
    return f"{text}\n\n```pycon\n{marker}{example}\n```" if example else text


def entry(name, thing):
    from adaptrial.base.spec import Spec

    is_class = inspect.isclass(thing)
    is_made = not is_class or name == "Trial" or issubclass(thing, Spec)
    yield f"### {name}"
    if is_made and not inspect.isabstract(thing):
        yield f"```python\n{call(name, thing)}\n```"
    yield about(thing)
    if is_class and (name == "Protocol" or not issubclass(thing, Spec | Exception)):
        for own, member in inspect.getmembers(thing):
            if own in PUBLIC and (
                callable(member) or isinstance(member, property | cached_property)
            ):
                yield f"- `{call(own, member)}` {' '.join(about(member).split())}"


def entries(match):
    package = import_module(match[1])
    return "\n\n".join(part for n in package.__all__ for part in entry(n, getattr(package, n)))


def on_page_markdown(markdown, **_):
    return re.sub(r"^<!-- (adaptrial\.\w+) -->$", entries, markdown, flags=re.M)
