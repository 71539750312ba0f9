"""Encodes a sample of one group's planes: to estimate sizes and errors, and to gather training samples."""

from collections.abc import Mapping

import numpy as np

from nfcodec.encoding.records import Prepared, Style, Traits
from nfcodec.encoding.survey import Sample
from nfcodec.encoding.tally import Tally
from nfcodec.multiscale.features import MOST_GUIDES
from nfcodec.multiscale.runner import Walker
from nfcodec.network.forward import Program
from nfcodec.parallel import ordered_map

EVERYTHING = (slice(None), slice(None))
Programs = Mapping[int, Program]  # By the number of guides.


def guides_at(position: int) -> int:
    """For the plane at this position in its group."""
    return min(position, MOST_GUIDES)


class Rehearsal:
    def __init__(self, sample: Sample, style: Style, traits: list[Traits | None], threads: int) -> None:
        """A plane with no traits is coded without the model, and is passed over."""
        self.windows, self._threads = sample.windows, threads
        self._prepared = list(
            ordered_map(
                lambda window: [
                    own and Prepared(piece, EVERYTHING, style, own)
                    for piece, own in zip(window.pieces, traits, strict=True)
                ],
                sample.windows,
                threads,
            )
        )
        self._positions = range(len(traits))
        self.scale = sample.scale

    def _coded(self, guides: int | None = None) -> list[Prepared]:
        planes = [(at, prepared) for window in self._prepared for at, prepared in enumerate(window)]
        return [
            prepared for at, prepared in planes if prepared and prepared.coded_cells and guides in (None, guides_at(at))
        ]

    def coded_cells(self, guides: int | None = None) -> int:
        return sum(prepared.coded_cells for prepared in self._coded(guides))

    @property
    def lossless(self) -> bool:
        return all(prepared.lossless for prepared in self._coded())

    def encode(self, programs: Programs) -> tuple[np.ndarray, Tally]:
        """Each plane's bytes in the sample, and the errors."""

        def encode_window(number: int) -> tuple[np.ndarray, Tally]:
            window, sizes, errors = self.windows[number], np.zeros(len(self._positions)), Tally()
            walker = Walker(window.box.shape)
            for at, prepared in enumerate(self._prepared[number]):
                if prepared:
                    record = prepared.encode(walker, programs[guides_at(at)])
                    sizes[at] = len(record.data)
                    errors += Tally.of(
                        prepared.cells, record.decoded, window.pieces[at].usable(), np.ones(len(prepared.cells))
                    )
                walker.next_band()
            return sizes, errors

        sizes, errors = zip(*ordered_map(encode_window, range(len(self._prepared)), self._threads), strict=True)
        return np.sum(sizes, axis=0), sum(errors, Tally())

    def gather(self, programs: Programs, guides: int, rate: float) -> list[np.ndarray]:
        """Samples from the planes that have this many guides."""

        def gather_window(number: int) -> list[np.ndarray]:
            walker, samples = Walker(self.windows[number].box.shape), []
            for at, prepared in enumerate(self._prepared[number]):
                if prepared and prepared.coded_cells and guides_at(at) <= guides:
                    found = prepared.gather(walker, programs[guides_at(at)], rate if guides_at(at) == guides else 0.0)
                    samples += [found] if guides_at(at) == guides else []
                walker.next_band()
            return samples

        return [
            part for parts in ordered_map(gather_window, range(len(self._prepared)), self._threads) for part in parts
        ]
