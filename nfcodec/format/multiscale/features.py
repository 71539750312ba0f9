"""What the network sees of the cells around a new one. Spec: 7, Neighbours, and Inputs for a coded cell."""

from collections.abc import Iterable

import numpy as np

from nfcodec.format.multiscale.pyramid import Pyramid
from nfcodec.jit.decorators import inlined, int64
from nfcodec.jit.lanes import Lanes, at_least, at_most, load, magnitude, repeated, rough_exp2, rough_log2, store
from nfcodec.jit.vectors import LANES

# Neighbours as (down, right) in the frame of the pass that fills the squares' centres. The pass that fills
# their edges' midpoints is the same, turned by 45 degrees.
_NEAREST = [(-1, -1), (-1, 1), (1, -1), (1, 1)]
_KNIGHTS = [(-3, -1), (-3, 1), (-1, -3), (-1, 3), (1, -3), (1, 3), (3, -1), (3, 1)]
_CORNERS = [(-3, -3), (-3, 3), (3, -3), (3, 3)]
_FAR = [(-5, -1), (-5, 1), (-1, -5), (-1, 5), (1, -5), (1, 5), (5, -1), (5, 1)]
MIDPOINTS, CENTRES = range(2)
FRAME = np.array(
    [
        [*_NEAREST, (-2, 0), (0, -2), (-2, -2), *_KNIGHTS, (-4, 0), (0, -4), *_CORNERS, *_FAR],
        [*_NEAREST, (-2, 0), (-2, 2), (-2, -2), *_KNIGHTS, (-4, 0), (-4, 2), *_CORNERS, *_FAR],
    ]
)
FRAME_WEIGHTS = FRAME.astype(np.float32)
NEIGHBOUR_OFFSETS = np.array([[((u + v) // 2, (v - u) // 2) for u, v in FRAME[MIDPOINTS]], FRAME[CENTRES]])
NEIGHBOURS = FRAME.shape[1]
CLOSE = 7  # The nearest four, and three of the same pass.
NEARBY = 15  # Those and the knights.
# Neighbours that face each other across the cell, in both passes. The knights come first.
OPPOSITES = np.array([(7, 14), (8, 13), (9, 12), (10, 11), (17, 20), (18, 19), (21, 28), (22, 27), (23, 26), (24, 25)])
KNIGHT_PAIRS = 4
FIRST_FAR_PAIR = 6

# Where each input is. The first NEIGHBOURS - 3 are the shape of the ground.
SLOPE = NEIGHBOURS - 3
EDGES = SLOPE + 2
SIZES = EDGES + 3
ROUGHNESS = SIZES + 4
STEEPNESS, DEPTH, PASS, ROW, BORDER, INPUTS = range(ROUGHNESS + 1, ROUGHNESS + 7)
INPUTS_PER_GUIDE = 11
MAX_GUIDES = 2
ROUGHNESS_FLOOR = 0.15
# Inputs that are computed together, or not at all if the network uses none of them.
FAR_INPUTS = range(SLOPE - len(_FAR), SLOPE)
MIDDLE_INPUTS = range(NEARBY - 3, FAR_INPUTS.start)
SLOPE_INPUTS = (SLOPE, SLOPE + 1)
# The roughness is at least the mean size of this many first remainders, so their inputs need no clamp.
SMALL_INPUTS = NEARBY - 3
# What `measure_ground` finds, after the remainders that those inputs come from.
BASE, DOWN, RIGHT, GROUND_ROUGHNESS, INVERSE, GROUND_VALUES = range(SMALL_INPUTS, SMALL_INPUTS + 6)


def bits_for(inputs: Iterable[int]) -> int:
    return sum(1 << number for number in inputs)


_MIDDLE_BITS, _FAR_BITS, _SLOPE_BITS = map(bits_for, (MIDDLE_INPUTS, FAR_INPUTS, SLOPE_INPUTS))


@inlined
def base_of(context: np.ndarray, at: int, offsets: np.ndarray) -> Lanes:
    upper = load(context, at + offsets[0]) + load(context, at + offsets[1])
    return (upper + (load(context, at + offsets[2]) + load(context, at + offsets[3]))) * 0.25


@inlined
def _plane(context: np.ndarray, at: int, offsets: np.ndarray) -> tuple[Lanes, Lanes, Lanes]:
    """The slopes down and right of the plane through the nearest four cells, and their twist."""
    first = load(context, at + offsets[0])
    second = load(context, at + offsets[1])
    third = load(context, at + offsets[2])
    fourth = load(context, at + offsets[3])
    down = ((third - first) + (fourth - second)) * 0.25
    right = ((second - first) + (fourth - third)) * 0.25
    return down, right, ((first - second) + (fourth - third)) * 0.5


@inlined
def _describe_edges(
    context: np.ndarray,
    at: int,
    offsets: np.ndarray,
    base: Lanes,
    inverse: Lanes,
    bin_width: float,
    inputs: np.ndarray,
) -> None:
    """Beside a wall or a cliff, the cell follows the neighbours that agree with each other."""
    first = load(context, at + offsets[0]) - base
    second = load(context, at + offsets[1]) - base
    third = load(context, at + offsets[2]) - base
    fourth = load(context, at + offsets[3]) - base
    floor = repeated(bin_width) * 0.25
    falling = (magnitude(first - fourth) + floor) * inverse
    rising = (magnitude(second - third) + floor) * inverse
    lower = at_least(at_most(first, fourth), at_most(second, third))
    upper = at_most(at_least(first, fourth), at_least(second, third))
    store(inputs, EDGES * LANES, (lower + upper) * inverse)
    store(inputs, (EDGES + 1) * LANES, (first + fourth) * inverse * ((rising - falling) / (rising + falling)))
    store(inputs, (EDGES + 2) * LANES, rough_log2((magnitude(upper - lower) + floor) * inverse) * 0.5)


@inlined
def _tilt(down: Lanes, right: Lanes, kind: int, neighbour: int) -> Lanes:
    return down * FRAME_WEIGHTS[kind, neighbour, 0] + right * FRAME_WEIGHTS[kind, neighbour, 1]


@inlined
def _remainder(
    context: np.ndarray, at: int, offsets: np.ndarray, base: Lanes, down: Lanes, right: Lanes, kind: int, neighbour: int
) -> Lanes:
    """How far a neighbour is from the plane through the nearest four."""
    return (load(context, at + offsets[neighbour]) - base) - _tilt(down, right, kind, neighbour)


@inlined
def _opposite_remainders(
    context: np.ndarray, at: int, offsets: np.ndarray, base: Lanes, down: Lanes, right: Lanes, pair: int
) -> tuple[Lanes, Lanes]:
    """The same for one of OPPOSITES, whose tilts differ only in their signs."""
    tilt = _tilt(down, right, int64(MIDPOINTS), OPPOSITES[pair, 0])
    one = load(context, at + offsets[OPPOSITES[pair, 0]]) - base
    other = load(context, at + offsets[OPPOSITES[pair, 1]]) - base
    return one - tilt, other + tilt


@inlined
def _store_opposites(inputs: np.ndarray, pair: int, remainders: tuple[Lanes, Lanes], inverse: Lanes) -> None:
    store(inputs, (OPPOSITES[pair, 0] - 3) * LANES, remainders[0] * inverse)
    store(inputs, (OPPOSITES[pair, 1] - 3) * LANES, remainders[1] * inverse)


@inlined
def measure_ground(
    context: np.ndarray, at: int, offsets: np.ndarray, kind: int, bin_width: float, ground: np.ndarray
) -> None:
    """Fill `ground`, from which `describe` goes on."""
    base = base_of(context, at, offsets)
    down, right, twist = _plane(context, at, offsets)
    store(ground, BASE * LANES, base)
    store(ground, DOWN * LANES, down)
    store(ground, RIGHT * LANES, right)
    store(ground, 0, twist)
    # Loops this short are unrolled, and their weights become constants.
    total = magnitude(twist)
    for neighbour in range(4, CLOSE):
        remainder = _remainder(context, at, offsets, base, down, right, kind, neighbour)
        store(ground, (neighbour - 3) * LANES, remainder)
        total += magnitude(remainder)
    for pair in range(KNIGHT_PAIRS):
        one, other = _opposite_remainders(context, at, offsets, base, down, right, pair)
        store(ground, (OPPOSITES[pair, 0] - 3) * LANES, one)
        store(ground, (OPPOSITES[pair, 1] - 3) * LANES, other)
    for neighbour in range(CLOSE, NEARBY):
        total += magnitude(load(ground, (neighbour - 3) * LANES))
    roughness = total * (1 / SMALL_INPUTS) + repeated(bin_width) * ROUGHNESS_FLOOR
    store(ground, GROUND_ROUGHNESS * LANES, roughness)
    store(ground, INVERSE * LANES, 1.0 / roughness)


@inlined
def describe(
    pyramid: Pyramid,
    at: int,
    offsets: np.ndarray,
    kind: int,
    bin_width: float,
    used_inputs: int,
    ground: np.ndarray,
    inputs: np.ndarray,
) -> tuple[Lanes, Lanes]:
    """Write the inputs that come from the cells' own plane. Returns the base and the roughness."""
    context, correction = pyramid
    base = load(ground, BASE * LANES)
    down = load(ground, DOWN * LANES)
    right = load(ground, RIGHT * LANES)
    roughness = load(ground, GROUND_ROUGHNESS * LANES)
    inverse = load(ground, INVERSE * LANES)
    for shape in range(SMALL_INPUTS):
        store(inputs, shape * LANES, load(ground, shape * LANES) * inverse)
    if used_inputs & _MIDDLE_BITS:
        for neighbour in range(NEARBY, NEARBY + 2):
            remainder = _remainder(context, at, offsets, base, down, right, kind, neighbour)
            store(inputs, (neighbour - 3) * LANES, remainder * inverse)
        for pair in range(KNIGHT_PAIRS, FIRST_FAR_PAIR):
            _store_opposites(inputs, pair, _opposite_remainders(context, at, offsets, base, down, right, pair), inverse)
    if used_inputs & _FAR_BITS:
        for pair in range(FIRST_FAR_PAIR, len(OPPOSITES)):
            _store_opposites(inputs, pair, _opposite_remainders(context, at, offsets, base, down, right, pair), inverse)
    steepness = magnitude(down) + magnitude(right) + roughness
    if used_inputs & _SLOPE_BITS:
        store(inputs, SLOPE * LANES, down / steepness * 2.0)
        store(inputs, (SLOPE + 1) * LANES, right / steepness * 2.0)
    store(inputs, STEEPNESS * LANES, rough_log2(steepness * inverse))
    store(inputs, ROUGHNESS * LANES, squashed(rough_log2(roughness / bin_width)))
    _describe_edges(context, at, offsets, base, inverse, bin_width, inputs)

    for pair in range(2):
        one = load(correction, at + offsets[pair])
        other = load(correction, at + offsets[3 - pair])
        store(inputs, (SIZES + pair) * LANES, (magnitude(one) + magnitude(other)) * inverse)
        same_pass = load(correction, at + offsets[4 + pair])
        store(inputs, (SIZES + 2 + pair) * LANES, magnitude(same_pass) * inverse * 2.0)
    return base, roughness


@inlined
def squashed(octaves: Lanes) -> Lanes:
    """Past a few octaves, roughness over the step tells nothing more."""
    return octaves * 4.0 / (magnitude(octaves) + 4.0)


@inlined
def describe_guide(
    guide: Pyramid, at: int, offsets: np.ndarray, kind: int, roughness: Lanes, inputs: np.ndarray, first: int
) -> None:
    """Write the inputs that come from an earlier plane, from input number `first` on."""
    context = guide.context
    base = base_of(context, at, offsets)
    down, right, twist = _plane(context, at, offsets)
    inverse = 1.0 / roughness
    # The local gain from the guide's remainders to this plane's, by least squares.
    twist = twist * inverse
    product = twist * load(inputs, 0)
    square = twist * twist + 0.25
    mismatch = magnitude(twist - load(inputs, 0))
    for neighbour in range(4, NEARBY):
        remainder = _remainder(context, at, offsets, base, down, right, kind, neighbour) * inverse
        plane_remainder = load(inputs, (neighbour - 3) * LANES)
        product += remainder * plane_remainder
        square += remainder * remainder
        mismatch += magnitude(remainder - plane_remainder)
        if neighbour < CLOSE:
            store(inputs, (first + neighbour - 3) * LANES, remainder)
    store(inputs, first * LANES, twist)
    gain = product / square
    centre = (load(context, at) - base) * inverse
    surprise = load(guide.correction, at) * inverse
    store(inputs, (first + 4) * LANES, centre)
    store(inputs, (first + 5) * LANES, surprise)
    store(inputs, (first + 6) * LANES, centre * gain)
    store(inputs, (first + 7) * LANES, surprise * gain)
    store(inputs, (first + 8) * LANES, rough_log2(magnitude(surprise) + 0.125))
    store(inputs, (first + 9) * LANES, rough_log2(mismatch * 0.125 + 0.03125))
    store(inputs, (first + 10) * LANES, gain)


@inlined
def describe_chain(
    own: Pyramid,
    reference: np.ndarray,
    before: Pyramid,
    at: int,
    offsets: np.ndarray,
    kind: int,
    roughness: Lanes,
    inputs: np.ndarray,
) -> None:
    """Write a chained plane's inputs: from its reference, and from the plane `before` it."""
    base = base_of(reference, at, offsets)
    down, right, twist = _plane(reference, at, offsets)
    inverse = 1.0 / roughness
    # Where the reference's weights are too low or too high, what it leaves still has its shape.
    twist = twist * inverse
    product = twist * load(inputs, 0)
    square = twist * twist + 4.0
    for neighbour in range(4, NEARBY):
        remainder = _remainder(reference, at, offsets, base, down, right, kind, neighbour) * inverse
        product += remainder * load(inputs, (neighbour - 3) * LANES)
        square += remainder * remainder
    centre = (load(reference, at) - base) * inverse
    octaves = rough_log2(square) * 0.5
    scale = rough_exp2(1.0 - at_most(octaves, 60.0))
    store(inputs, INPUTS * LANES, centre * (product / square))
    store(inputs, (INPUTS + 1) * LANES, centre * scale * 2.0)
    store(inputs, (INPUTS + 3) * LANES, (octaves - 1.0) * 0.5)
    store(inputs, (INPUTS + 4) * LANES, rough_log2(magnitude(centre) + 0.5) * 0.5)

    # Where the ground stays as it was, the plane before is better by itself than the reference is.
    own_base = base_of(own.context, at, offsets)
    shift = base_of(before.context, at, offsets) - base
    size = product = left = change = repeated(0.0)
    square = repeated(1.0)
    for neighbour in range(CLOSE):
        place = at + offsets[neighbour]
        remainder = load(own.context, place) - own_base
        left += magnitude(remainder)
        change += magnitude(remainder - ((load(before.context, place) - load(reference, place)) - shift))
        earlier = load(before.correction, place) * inverse
        product += earlier * (load(own.correction, place) * inverse)
        square += earlier * earlier
        size += magnitude(earlier)
    left = left * inverse + 0.25
    change = change * inverse + 0.25
    unchanged = ((load(before.context, at) - load(reference, at)) - shift) * inverse
    store(inputs, (INPUTS + 2) * LANES, unchanged * (left * left / (left * left + change * change)))
    store(inputs, (INPUTS + 5) * LANES, rough_log2(change / left) * 0.5)
    surprise = load(before.correction, at) * inverse
    gain = product / square
    store(inputs, (INPUTS + 6) * LANES, squashed(surprise))
    store(inputs, (INPUTS + 7) * LANES, rough_log2(magnitude(surprise) + 0.125) * 0.5)
    store(inputs, (INPUTS + 8) * LANES, rough_log2(size * 0.125 + 0.0625) * 0.5)
    store(inputs, (INPUTS + 9) * LANES, surprise * gain)
    store(inputs, (INPUTS + 10) * LANES, gain)
