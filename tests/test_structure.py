"""What the code's shape promises: four plain steps, no import circles, and a manual in `help()`."""

import dataclasses
import graphlib
import inspect
import io
import pickle
import re
from pathlib import Path

import grimp
import numpy as np
import pytest
from terrain import picture

import nfcodec
from nfcodec.encoder.assembly import assemble
from nfcodec.encoder.chunks import encode_chunk
from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.options import check_options
from nfcodec.encoder.pipeline import plan
from nfcodec.encoder.source import ArraySource
from nfcodec.encoder.streaming import read_chunks
from nfcodec.format.chunks import Model, decode_chunk
from nfcodec.format.container import parse_front, unseal_chunk
from nfcodec.runtime.progress import no_progress

ROOT = Path(__file__).parents[1]
PUBLIC = {name: getattr(nfcodec, name) for name in nfcodec.__all__}
METHODS = inspect.getmembers(nfcodec.Reader, inspect.isfunction)
FUNCTIONS = {
    name: member for name, member in [*PUBLIC.items(), *METHODS] if inspect.isfunction(member) and name[0] != "_"
}


@pytest.mark.parametrize("options", [{"max_error": 9, "effort": 0}, {"preset": "relu", "width": 8, "steps": 5}])
def test_the_four_steps_with_a_pickled_plan_and_chunks_in_any_order(options):
    cells = picture((520, 600))
    source = ArraySource(cells, None)
    pickled = pickle.dumps(made := plan(EncodingJob(source, check_options(options))))
    inputs = list(read_chunks(source, made.layout))
    chunks = [encode_chunk(pickle.loads(pickled), pickle.loads(pickle.dumps(given))) for given in inputs[::-1]][::-1]
    assemble(made, chunks).write(file := io.BytesIO(), 1, no_progress)
    assert len(chunks) == 4 and file.getvalue() == nfcodec.encode(cells, **options)
    planes = decode_chunk(Model(parse_front(file.getvalue())), unseal_chunk(3, chunks[3].data), 3)
    assert np.array_equal(planes, nfcodec.decode(file.getvalue())[:, 512:, 512:])


def test_no_module_imports_itself_in_a_circle():
    graph = grimp.build_graph("nfcodec", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100


def test_each_file_of_the_format_names_a_section_of_the_spec():
    headings = re.findall(r"^#+ (?:\d+\. )?(.*)", (ROOT / "spec" / "FORMAT.md").read_text(), re.MULTILINE)
    for path in (ROOT / "nfcodec" / "format").rglob("[a-z]*.py"):
        assert re.search(rf"Spec: \d+, ({'|'.join(headings)})", path.read_text().split('"""')[1]), path


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_is_described_and_typed(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters
    names = set(parameters) - {"self"}
    if "options" in names:
        names = names - {"options"} | set(nfcodec.Options.__annotations__)
    assert set(re.findall(r"^ {4}(\w+): \S", inspect.getdoc(FUNCTIONS[name]), re.MULTILINE)) - {"FormatError"} == names
    assert "Any" not in str(inspect.signature(FUNCTIONS[name]))


@pytest.mark.parametrize("name", [name for name, member in PUBLIC.items() if dataclasses.is_dataclass(member)])
def test_every_attribute_of_a_result_is_described(name):
    described = re.findall(r"^ {4}(\w+): \S", inspect.getdoc(PUBLIC[name]), re.MULTILINE)
    assert described == [field.name for field in dataclasses.fields(PUBLIC[name])]
