"""Running the examples of a page of the manual, or of a public name's docstring."""

import doctest
import re
import runpy
import shlex
import shutil
import sys
import tomllib

import pytest

import adaptrial as at
from adaptrial.cli import main
from tests.helpers import ROOT

WITH_NUTS = ROOT / "docs" / "fitting.md"  # so it is run with the backend's tests
WITH_NUTS_DOCSTRINGS = {"ApproximationCheck", "check_approximation"}


def run_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    if "docs/examples" in page.read_text(encoding="utf-8"):
        shutil.copytree(ROOT / "docs" / "examples", tmp_path, dirs_exist_ok=True)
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
                run_command(line, monkeypatch)


def run_command(line, monkeypatch):
    words = shlex.split(line.removesuffix("# refused"))
    monkeypatch.setattr(sys, "argv", words[words[0] == "python" :])
    if words[0] == "python":
        runpy.run_path(words[1], run_name="__main__")
        return
    with pytest.raises(SystemExit, match="^2$" if line.endswith("# refused") else "^0$"):
        main()


def run_docstring(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = getattr(at, name).__doc__
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0
