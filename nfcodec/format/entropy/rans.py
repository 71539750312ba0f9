"""Table rANS for correction indices: what `rans_reading` and `rans_writing` share.

Several states take turns, so that the CPU overlaps their work. With 32 of them, it takes whole vectors.
An index comes with a `code`: where its table starts, plus SHIFT_UNIT for each low bit that is stored raw because the
spread is wider than any table's.

Spec: 8, Corrections.
"""

from nfcodec.format.entropy.tables import PLAIN_CLASSES

SHIFT_BITS = 20
SHIFT_UNIT = 1 << SHIFT_BITS
NO_CODE = -1  # For a cell that has no index.
LOWEST_STATE = 1 << 24
STATE_BYTES = 5
WORD_BITS = 16
WORD_MASK = (1 << WORD_BITS) - 1
LENGTH_BITS = 6
MAX_WORDS_PER_INDEX = 9
PLAIN_TOKENS = 2 * PLAIN_CLASSES - 1  # Those that no further bits of the index follow.
MAX_VECTOR_CODE = (WORD_BITS + 1) * SHIFT_UNIT - 1  # Up to it, the low bits take one step.
USUAL_STATES = 2
STATED_STATES = (4, 8, 16, 32)


def states_its_count(stream: bytes) -> bool:
    """Whether it starts with its number of states."""
    return len(stream) % 2 == 1
