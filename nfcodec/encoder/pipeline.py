"""The encoder from end to end: `plan`, then `encode_chunk` for each chunk, `assemble`, and `decode_chunk` to check."""

import io
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, BinaryIO

import numpy as np

from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.multiscale.planner import plan_multiscale
from nfcodec.encoder.options import Options, is_field
from nfcodec.encoder.plan import Plan
from nfcodec.errors import NfzError, explained
from nfcodec.format.container import header_text


def check_can_train(options: Options) -> None:
    if options["effort"] and find_spec("torch") is None:
        remedy = "" if is_field(options) else "use `effort` 0, or "
        raise NfzError(f"training needs torch, which nfcodec-lite leaves out; {remedy}run: pip install torch")


def plan(job: EncodingJob) -> Plan:
    check_can_train(job.options)
    header_text(job.raster)  # Refuses too much metadata before any work.
    if is_field(job.options):
        from nfcodec.encoder.field.planner import plan_field

        return plan_field(job)
    return plan_multiscale(job)


def write_file(job: EncodingJob, file: BinaryIO, make_plan: Callable[[Any], Plan] = plan) -> None:
    # NumPy's defaults, whatever the caller has set.
    with np.errstate(all="warn", under="ignore"):
        job.encode(make_plan(job)).write(file, job.threads, job.progress)


def encode_to_bytes(job: EncodingJob) -> bytes:
    file = io.BytesIO()
    with explained("cannot use the temporary folder"):
        write_file(job, file)
    return file.getvalue()
