"""Every example in the manual and in a docstring runs, and every link leads somewhere."""

import doctest
import importlib
import re
import shlex
import sys
import tomllib

import pytest

import adaptrial as at
from adaptrial.cli import main
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [path for path in (ROOT / "adaptrial").rglob("*.py") if b">>>" in path.read_bytes()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    examples = re.findall(r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
    for number, (kind, code) in enumerate(examples):
        if kind == "python":
            script = tmp_path / f"example_{number}.py"  # a user's own model needs its source
            script.write_text(code, encoding="utf-8")
            exec(compile(code, script, "exec"), names)
        elif kind == "toml" and "[[arms]]" in code:
            at.Protocol.from_toml(code)
        elif kind == "toml":
            at.ready_protocol("starter").replace(**tomllib.loads(code))
        elif kind == "console":
            for line in re.findall(r"^\$ (.*)", code, re.M):
                monkeypatch.setattr(sys, "argv", shlex.split(line))
                with pytest.raises(SystemExit, match=r"^0$"):
                    main()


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
