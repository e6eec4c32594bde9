"""The examples in the README and the manual run as they stand."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import import_module
from pathlib import Path

import pytest

from docs import make_api
from runwatch.training.config import Config
from tests.support import ROOT, command

pytestmark = pytest.mark.filterwarnings("ignore")
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def blocks(page):
    return re.findall(r"^```(python|sh|toml)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def register_entry_points(table):
    """What installing a package with these entry points leaves behind."""
    Path("plugin-1.dist-info").mkdir(exist_ok=True)
    Path("plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    [(group, entries)] = table.items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    Path("plugin-1.dist-info/entry_points.txt").write_text("\n".join(lines))


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if blocks(page)])
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {}
    for language, source in blocks(PAGES[name]):
        if language == "sh":
            for line in re.findall(r"^runwatch (.*)", source, re.M):
                assert command(*shlex.split(line)).exit_code == 0, line
        elif language == "toml" and "project" in (table := tomllib.loads(source)):
            register_entry_points(table["project"]["entry-points"])
            monkeypatch.syspath_prepend(tmp_path)  # This also clears the import caches.
        elif language == "toml":
            Config.model_validate(table)
        elif module := re.match(r"# (\w+\.py)\n", source):
            Path(module[1]).write_text(source)
        else:
            exec(compile(source, name, "exec"), namespace)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!http)([^)#]+)", PAGES[name].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


@pytest.mark.parametrize("page", [*PAGES.values(), *ROOT.glob("C*.md")], ids=lambda page: page.name)
def test_links_lead_to_their_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text("utf-8")):
        text = (page.parent / (file or page.name)).read_text("utf-8")
        headings = re.findall(r"^#+ (.*)", text, re.M)
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_api_reference_is_what_the_docstrings_say():
    is_current = make_api.PAGE.read_text("utf-8") == make_api.page()
    assert is_current, f"docs/api.md is stale. Remake it with: {make_api.COMMAND}"


@pytest.mark.parametrize("module", ["", ".runs", ".training", ".adapters"])
def test_the_api_reference_has_every_public_name(module):
    missing = set(import_module(f"runwatch{module}").__all__) - set(make_api.listed())
    assert not missing, "Add these to SECTIONS in docs/make_api.py."


def test_the_table_of_hosts_is_what_the_adapters_declare():
    pytest.importorskip("pygmo")
    from runwatch.adapters.__main__ import capability_table

    assert capability_table() in PAGES["hosts.md"].read_text("utf-8")


def test_the_wheel_is_whole_and_runs_the_readme_without_any_extra(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall()
    for folder, place in (("runwatch", "."), ("adapters", "runwatch"), ("trained", "runwatch")):
        files = [path.relative_to(source) for path in (source / folder).rglob("*.*")]
        assert [file for file in files if not Path(place, file).exists()] == []
    example = next(code for language, code in blocks(PAGES["README.md"]) if language == "python")
    script = (
        f"{example}\nimport sys, runwatch.cli, runwatch.training as training\n"
        "print(training.evaluate, training)\n"
        "assert not {'torch', 'joblib', 'matplotlib', 'onnx', 'sklearn'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "Converged" in output
    assert str(tmp_path / "runwatch") in output
