"""torch's device and threads."""

import torch

from nfcodec.errors import OptionError
from nfcodec.parallel import Borrowed

torch_threads = Borrowed(torch.get_num_threads, torch.set_num_threads)


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(f"device {name!r} is not available; try cpu") from error
    return device
