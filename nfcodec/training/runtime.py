"""torch's device and threads."""

import torch

from nfcodec.errors import OptionError
from nfcodec.parallel import Borrowed

torch_threads = Borrowed(torch.get_num_threads, torch.set_num_threads, per_thread=True)


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(f"device {name!r} is not available; try cpu") from error
    return device


def fastest_precision(device: torch.device) -> torch.dtype:
    """bfloat16 on a CPU that multiplies it natively, which is three times as fast. A GPU is not the bottleneck."""
    native = device.type == "cpu" and any(
        torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16")
    )
    return torch.bfloat16 if native else torch.float32
