"""Every example in the docs runs, and every link leads somewhere."""

import io
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from serving import serving

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("spec/**/*.md"))]
# .ci/run runs the make targets and installs the wheel; the benchmarks take too long.
RUN_ELSEWHERE = ("make ", "pytest ", "PYTHONPATH=", "python -m spec", "pip install", "python benchmarks/")
# These need GDAL's programs, or never end, or take long. Each has tests of its own.
RUN_ELSEWHERE += ("nfz exec", "nfz serve", "nfz prepare")


@pytest.fixture
def workspace(nfz, monkeypatch):
    """The files that the examples name. Training is cut short."""
    monkeypatch.setattr("nfcodec.encoder.multiscale.planner.TRAINING_STEPS", (0, 20, 20, 20))
    monkeypatch.setattr("nfcodec.encoder.field.fitting.TRAINING_STEPS", (0, 100, 100, 100))
    for name in ("dem.tif", "examples/dem.tif", "tiles/a.tif", "tiles/b.tif", "demo/unused.tif"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / "examples" / "dem.tif", name)
    Path("points.csv").write_text("name,lat,lon\nMont Blanc,45.833,6.865\n")

    def shell(line):
        command, _, stdin = line.partition(" < ")
        if stdin:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(stdin).read_bytes())))
        program, *arguments = shlex.split(command, comments=True)
        result = nfz(*arguments)
        assert (program, result.status, result.err) == ("nfz", 0, ""), line

    return shell


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(workspace, page):
    names = {}
    for language, code in examples(page):
        if language == "python":
            # The examples' URLs are served from this folder, on loopback.
            with serving({path.name: path.read_bytes() for path in Path().glob("*.nfz")}) as server:
                exec(code.replace("https://example.com", server.root), names)
        else:
            for line in code.splitlines():
                if not line.startswith(RUN_ELSEWHERE):
                    workspace(line)


def test_the_demo_runs(workspace):
    for line in re.findall(r"\$\(BIN\)/(nfz .*)", (ROOT / "Makefile").read_text()):
        workspace(line)
    assert Path("demo/dem.decoded.tif").exists() and Path("demo/siren.decoded.tif").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`(?!\])", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
