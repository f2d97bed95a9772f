"""The package as a user gets it: built, installed elsewhere, and run outside the checkout."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.xdist_group("installed")

SCRIPT = """
import adaptrial as at

protocol = at.ready_protocol("{design}")
at.simulate(protocol, trials=1)
print("started", flush=True)
print(at.simulate(protocol, trials={trials}, workers=2))
"""


def install(source, folder):
    command = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, source]
    subprocess.run([sys.executable, *command], check=True)
    return {**os.environ, "PYTHONPATH": str(folder)}


def python(environment, folder, *arguments):
    options = {"env": environment, "cwd": folder, "capture_output": True, "encoding": "cp1252"}
    finished = subprocess.run(
        [sys.executable, *arguments], check=False, errors="replace", **options
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    python(None, folder, "-m", "pip", "wheel", "--no-deps", ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("site"))


def test_the_self_test_passes_and_covers_every_method(installed, tmp_path):
    where = python(installed, tmp_path, "-c", "import adaptrial; print(adaptrial.__file__)")
    assert where.startswith(installed["PYTHONPATH"])
    found = json.loads(python(installed, tmp_path, "-m", "adaptrial", "selftest", "--json"))
    assert {method["result"] for method in found["methods"]} == {"passed"}
    assert "checks passed" in (tmp_path / "adaptrial-selftest.html").read_text(encoding="utf-8")


def test_the_demo_runs_with_no_folder_for_a_cache_and_on_an_old_console(wheel, tmp_path):
    """A file takes each cache's name, as permissions do not hold back an administrator."""
    site, blocked = tmp_path / "site", tmp_path / "blocked"
    environment = install(wheel, site)
    for folder in list(site.rglob("__pycache__")):
        folder.rename(folder.with_name("unused"))
        folder.touch()
    blocked.touch()
    environment |= dict.fromkeys(["XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    python(environment | {"PYTHONIOENCODING": "cp1252"}, tmp_path, "-m", "adaptrial", "demo")
    assert (tmp_path / "adaptrial-demo.html").exists()
    assert not list(site.rglob("*.nbi"))


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_git_url_gives_every_kind_of_file(tmp_path):
    environment = install(f"git+{ROOT.as_uri()}", tmp_path / "site")
    python(environment, tmp_path, "-m", "adaptrial", "init", "--design", "survival")
    assert "hazard" in python(environment, tmp_path, "-m", "adaptrial", "check", "protocol.toml")
    kinds = {path.suffix for path in (tmp_path / "site" / "adaptrial").rglob("*.*")}
    assert kinds >= {".toml", ".html", ".typ", ".csv", ".json", ".typed"}


def test_a_script_needs_no_main_guard_and_no_fork(installed, tmp_path):
    script = SCRIPT.format(design="starter", trials=20_000)
    (tmp_path / "script.py").write_text(f"import os\nvars(os).pop('fork', None)\n{script}")
    assert python(installed, tmp_path, "script.py").count("started") == 1


@pytest.mark.skipif(os.name != "posix", reason="it sends a POSIX signal")
@pytest.mark.parametrize("design", ["starter", "survival"])
def test_ctrl_c_stops_a_long_run(installed, tmp_path, design):
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", script + SCRIPT.format(design=design, trials=20_000_000)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=installed, cwd=tmp_path, **pipes) as process:
        try:
            assert process.stdout.readline() == "started\n"
            time.sleep(2)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
