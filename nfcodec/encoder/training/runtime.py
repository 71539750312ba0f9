"""torch's device and threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from numba.core import codegen

from nfcodec.errors import OptionError
from nfcodec.runtime.forks import may_be_forked
from nfcodec.runtime.overrides import GlobalOverride

_torch_threads = GlobalOverride(torch.get_num_threads, torch.set_num_threads, per_thread=True)


@contextmanager
def training_mode(device: torch.device, threads: int) -> Iterator[None]:
    """Our own thread count and modes, whatever the caller's code has switched on."""
    with (
        _torch_threads(1 if may_be_forked() else threads),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast(device.type, enabled=False),
    ):
        yield


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(f"`device` {name!r} is not available; try cpu") from error
    return device


def fastest_precision(device: torch.device) -> torch.dtype:
    """bfloat16 on a CPU that multiplies it natively, which is three times as fast. A GPU is not the bottleneck."""
    features = codegen.get_host_cpu_features().split(",")
    native = device.type == "cpu" and ("+avx512bf16" in features or "+amx-bf16" in features)
    return torch.bfloat16 if native else torch.float32
