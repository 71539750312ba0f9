"""A cached kernel is never stale."""

import shutil
from pathlib import Path

import grimp
import pytest

from nfcodec.jit.decorators import dependencies

ROOT = Path(__file__).parents[1]
KERNEL = """
from nfcodec.jit.decorators import kernel
{}

@kernel
def answer():
    return {}
"""


@pytest.mark.parametrize(
    ("statement", "use"),
    [
        ("from nfcodec.one.two.three.near import VALUE", "VALUE"),
        ("from nfcodec.one.two.three import (\n    near,\n)", "near.VALUE"),
        ("import nfcodec.one.two.three.near as near", "near.VALUE"),
    ],
)
def test_an_edit_two_imports_away_recompiles_a_kernel(python, tmp_path, statement, use):
    package = shutil.copytree(ROOT / "nfcodec", tmp_path / "nfcodec", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "one/two/three").mkdir(parents=True)
    (package / "one/two/three/near.py").write_text("from nfcodec.far import VALUE")
    (package / "user.py").write_text(KERNEL.format(statement, use))
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); from nfcodec.user import answer; print(answer())"
    for value in (1, 22):
        (package / "far.py").write_text(f"VALUE = {value}")
        assert python(script) == f"{value}\n"


def test_the_key_covers_every_import_of_every_module():
    graph = grimp.build_graph("nfcodec", cache_dir=None)
    assert len(graph.modules) > 100
    for module in graph.modules:
        assert graph.find_upstream_modules(module) <= dependencies(module), module
