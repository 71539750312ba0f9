"""What the records of one chunk have in common, and what earlier ones leave to later ones."""

from dataclasses import dataclass, field

import numpy as np

from .container import Box
from .corrections import Corrections
from .grid import Grid
from .zones import Zones

SIMILAR_ZONES, SAME_LABELS, SAME_SCALING, NO_PATCHES, SAME_STREAM = 4, 8, 16, 32, 64


@dataclass
class Chunk:
    version: int
    box: Box
    seam_step: float
    originals: np.ndarray
    walks: list[list[Grid] | None] = field(default_factory=list)  # For each earlier plane; None if it had no walk.
    zones: Zones | None = None
    scaling: bytes = b""
    corrections: Corrections | None = None
