"""Every example in the manual and in a docstring runs, and every link leads somewhere."""

import doctest
import importlib
import re

import pytest

from tests.examples import WITH_NUTS, run_examples
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [  # those of public names are run in test_docstrings.py
    path
    for path in (ROOT / "adaptrial").rglob("*.py")
    if b" >>> " in path.read_bytes() and b">>> import adaptrial as at" not in path.read_bytes()
]


@pytest.mark.end_to_end
@pytest.mark.parametrize("page", [p for p in PAGES if p != WITH_NUTS], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    run_examples(page, tmp_path, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(
        r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_docstrings(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert attempted > failed == 0


def test_familywise_has_one_spelling():
    paths = [*PAGES, *(ROOT / "protocols").glob("*.toml"), *(ROOT / "adaptrial").rglob("*.py")]
    assert not [path.name for path in paths if "family-wise" in path.read_text("utf-8").lower()]
