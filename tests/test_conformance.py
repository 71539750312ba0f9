"""Promise 4: the same bits from the library and from the spec's decoder, on every CPU and thread count."""

import hashlib
import json
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from fuzz import SMALL_SEEDS, compare_decoders, mutant
from invalid_reasons import REASONS
from make_conformance import digest, overviews_of
from terrain import picture, terrain

import nfcodec
from nfcodec.encoder.training.model import TorchNetwork
from nfcodec.format.container import dictionary
from nfcodec.format.network.description import Network
from nfcodec.format.network.forward import evaluate, pack_for_kernels
from nfcodec.jit.vectors import CPU_FEATURES
from spec import reference_decoder

FOLDER = Path(__file__).parents[1] / "spec" / "conformance"
# Pins every file and its cells. It changes only when files are added.
EXPECTED_SHA256 = "d74c18b28acc72e66e9eb726342870129dae0d9b4221d33fb502f1497b75170b"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
VALID, INVALID = ([name for name in EXPECTED if name.startswith(kind)] for kind in ("valid", "invalid"))
DECODERS = {
    "library": (nfcodec.decode, nfcodec.FormatError),
    "reference": (reference_decoder.decode, reference_decoder.InvalidFile),
}


def test_the_files_are_frozen():
    assert hashlib.sha256((FOLDER / "expected.json").read_bytes()).hexdigest() == EXPECTED_SHA256
    found = {
        path.relative_to(FOLDER).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in FOLDER.glob("*/*")
    }
    assert found == {name: entry["file_sha256"] for name, entry in EXPECTED.items()}
    assert dictionary() == (FOLDER.parent / "dictionary.txt").read_bytes()


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("name", VALID)
def test_valid_files_decode_to_their_hashes(decoder, name):
    cells, expected = DECODERS[decoder][0]((FOLDER / name).read_bytes()), EXPECTED[name]
    assert (cells.dtype.name, list(cells.shape)) == (expected["dtype"], expected["shape"])
    assert digest(np.ma.getdata(cells)) == expected["cells_sha256"]
    assert (digest(np.ma.getmaskarray(cells)) if np.ma.isMaskedArray(cells) else None) == expected.get("mask_sha256")


@pytest.mark.parametrize("decode", [overviews_of, reference_decoder.decode_overviews])
@pytest.mark.parametrize("name", [name for name in VALID if "overviews" in name])
def test_overviews_decode_to_their_hashes(decode, name):
    overviews = decode((FOLDER / name).read_bytes())
    assert [digest(np.ma.getdata(cells)) for cells in overviews] == EXPECTED[name]["overviews_sha256"]


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("name", INVALID)
def test_invalid_files_fail_each_for_its_own_reason(decoder, name):
    decode, error = DECODERS[decoder]
    with pytest.raises(error, match=REASONS[Path(name).stem][decoder == "reference"]):
        decode((FOLDER / name).read_bytes())


def test_the_library_and_the_reference_agree_on_mutated_files():
    outcomes = Counter(compare_decoders(mutant(random.Random(seed), SMALL_SEEDS)) for seed in range(1500))
    assert min(outcomes["decoded"], outcomes["refused"]) > 200


@pytest.mark.parametrize("options", [{}, {"max_error": 25}, {"rmse": 6}])
def test_the_reference_decodes_what_the_encoder_writes_today(options):
    cells = np.concatenate(
        [picture((70, 600)).astype("int16") * 4, terrain((70, 600), "int16", base=50).clip(0, None)[None]]
    )
    cells[:, 10:30, 500:520] = -1
    data = nfcodec.encode(cells, nodata=-1, effort=0, **options)
    assert np.array_equal(reference_decoder.decode(data), nfcodec.decode(data))


HASHES = """
import sys, numpy as np, nfcodec
from make_conformance import digest
if sys.argv[1] == "flush":
    import torch
    assert torch.set_flush_denormal(True)
for path in sys.argv[2:]:
    print(digest(np.ma.getdata(nfcodec.decode(path, threads=1))))
print("torch" in sys.modules)
"""


CPUS = {
    "plain": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
    "avx2": {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "+avx2"},
    # The kernels take the vectors of AVX-512, and LLVM does without its instructions.
    "wide": {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "+avx2,+avx512f,-avx512f"},
    "flush": {},
}


@pytest.mark.parametrize(("mode", "environment"), CPUS.items())
def test_the_same_bits_on_other_cpus_and_with_subnormals_flushed(python, mode, environment):
    if mode == "avx2" and "+avx2" not in CPU_FEATURES:
        pytest.skip("this CPU has no AVX2")
    if mode == "wide" and ("+avx512f" in CPU_FEATURES or "+avx2" not in CPU_FEATURES):
        pytest.skip("it is for a CPU with AVX2 and no AVX-512")
    *hashes, imported_torch = python(HASHES, mode, *(FOLDER / name for name in VALID), **environment).split()
    assert hashes == [EXPECTED[name]["cells_sha256"] for name in VALID]
    assert imported_torch == str(mode == "flush")


def test_the_file_does_not_depend_on_the_thread_count():
    cells = terrain((520, 600))
    assert nfcodec.encode(cells, max_error=1, steps=30, threads=1) == nfcodec.encode(
        cells, max_error=1, steps=30, threads=3
    )


@pytest.mark.parametrize("activation", ["relu", "gelu", "tanh", "sine"])
def test_torch_and_the_kernels_compute_the_same_network(activation):
    rng = np.random.default_rng(0)
    shapes = [(9, 5), (7, 9), (3, 7), (9,), (7,), (3,), (2, 5)]
    network = Network.from_arrays(activation, [rng.normal(size=shape).astype("float32") for shape in shapes])
    inputs = rng.normal(size=(5, 1000)).astype("float32") * 2
    expected = TorchNetwork(network, torch.device("cpu"))(torch.from_numpy(inputs)).detach().numpy()
    assert evaluate(pack_for_kernels(network), inputs) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("decoder", DECODERS)
def test_the_specs_worked_example(decoder):
    listing = (FOLDER.parent / "FORMAT.md").read_text().split("A worked example\n")[1].split("```")[1]
    data = bytes.fromhex("".join(re.findall(r"^(?:[0-9a-f]{2}\b ?)+", listing, re.MULTILINE)))
    assert len(data) == 69 and DECODERS[decoder][0](data).tolist() == [[7, 7, 9, 9], [7, 7, 7, 9]]
