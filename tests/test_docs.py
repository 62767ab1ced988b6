"""The manual's snippets and the examples run, and the package installs."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from pba_asktell import Search

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_snippets(page):
    code = "\n".join(["import random; random.seed(0)", *blocks(page, "python")])
    output(sys.executable, "-W", "error", "-c", code)  # A RunEngine leaves a thread behind.


@pytest.mark.skipif(sys.platform == "win32", reason="needs sh")
def test_shell_snippets():
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    script = "\n".join(blocks(ROOT / "docs" / "command-line.md", "sh"))
    printed = output("sh", "-ec", script, env=os.environ | {"PATH": path})
    assert "between levels 76 and 77" in printed
    assert '"n_trials": 101' in printed
    assert "fitted to 3 readings" in printed


def test_the_documented_format_loads(path):
    path.write_text(*blocks(ROOT / "docs" / "journal.md", "json"))
    assert Search.load(path).result().n_trials == 21


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("name", "pattern", "truths", "tolerance"),
    [
        ("comparator", r"x = ([\d.]+)", [1.2345], 0.001),
        ("picture", r"x = ([\d.]+)", [1.2345], 0.005),
        ("scpi_bench", r"([\d.]+) V, converged", [1.1, 1.2, 1.3, 1.4, 2.1, 2.2, 2.3, 2.4], 0.01),
        ("asyncio_app", r"(-[\d.]+) dBm, converged", [-97.3 + n for n in range(6)], 0.2),
        ("resume_async", r"([\d.]+) V, converged", [1.1, 1.7, 2.3], 0.005),
        ("power_on_dask", r"x = ([\d.]+)", [174.4], 5),
    ],
)
def test_examples(name, pattern, truths, tolerance):
    printed = output(sys.executable, ROOT / "examples" / f"{name}.py")
    # Timing decides which draw meets which level in some, so allow six standard errors.
    found = sorted(map(float, re.findall(pattern, printed)))
    assert found == pytest.approx(truths, abs=3 * tolerance)
    assert name != "scpi_bench" or "resynchronising" in printed
    assert name != "resume_async" or "starting with 8 readings" in printed


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(tmp_path, source):
    project, site = tmp_path / "project", tmp_path / "site"
    shutil.copytree(ROOT / "src", project / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    pip = sys.executable, "-m", "pip", "--disable-pip-version-check"
    offline = "--no-deps", "--no-build-isolation", "--no-index"
    if source == "wheel":
        output(*pip, "wheel", *offline, project)
        [requirement] = tmp_path.glob("*.whl")
    elif shutil.which("git"):
        git = "git", "-C", project, "-c", "user.name=test", "-c", "user.email="
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            output(*git, *words)
        requirement = f"git+{project.as_uri()}"
    else:
        pytest.skip("needs git")
    output(*pip, "install", *offline, "--target", site, requirement)
    code = "import pba_asktell as p; print(p.__file__, p.run(p.Search(0, 9, step=1), (3).__le__).x)"
    file, x = output(sys.executable, "-c", code, env=os.environ | {"PYTHONPATH": str(site)}).rsplit(
        " ", 1
    )
    assert Path(file).parent == site / "pba_asktell"
    assert float(x) == pytest.approx(2.5, abs=0.01)
    assert (site / "pba_asktell" / "py.typed").exists()


def test_importing_loads_no_optional_or_async_library():
    code = "import sys, pba_asktell._cli; print(*sys.modules)"
    assert not {"anyio", "matplotlib", "tqdm"} & set(output(sys.executable, "-c", code).split())


@pytest.mark.parametrize("module", ["scipy", "pba_asktell._cli._running", "importlib.metadata"])
def test_importing_defers_slow_modules(module):
    code = "import sys, pba_asktell._cli; print(*sys.modules)"
    assert module not in output(sys.executable, "-c", code).split()


def test_public_signatures_resolve_without_optional_libraries():
    code = """
import inspect, sys
sys.modules["matplotlib"] = sys.modules["tqdm"] = None
import pba_asktell, pba_asktell.aio
for module in pba_asktell, pba_asktell.aio:
    for name in module.__all__:
        public = getattr(module, name)
        if not (inspect.isclass(public) and issubclass(public, Exception)):
            inspect.signature(public)
        for _, method in inspect.getmembers(public, inspect.isroutine):
            if inspect.isfunction(getattr(method, "__func__", method)):
                inspect.signature(method)
print("resolved")
"""
    assert output(sys.executable, "-c", code).strip() == "resolved"
