"""An existing file with overviews added or removed. Its tiles stay as they are."""

from dataclasses import replace

from nfcodec.encoder.assembly import EncodedRaster, content_checksum, spooled
from nfcodec.encoder.chunks import fingerprint
from nfcodec.encoder.error_stats import ErrorStats
from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.overview_cells import Contribution, OverviewCells, contributions
from nfcodec.errors import OptionError
from nfcodec.format.container import CRC_BYTES, VERSION, seal_chunk
from nfcodec.reader.file_tiles import FileTiles
from nfcodec.runtime.progress import reported
from nfcodec.runtime.threads import ordered_map


def repack(job: EncodingJob, tiles: FileTiles) -> EncodedRaster:
    """`job.source` gives the cells of `tiles`, and must share their cache."""
    file = tiles.file
    layout = file.layout
    overviews = job.overview_rasters()
    if overviews and tiles.surface:
        raise OptionError(f"{file.name} is a field, which gives any grid by itself and has no overviews")

    def read(chunk: int) -> tuple[bytes, int, list[Contribution]]:
        tile, group = layout.locate(chunk)
        planes = layout.planes_of[group]
        cells = job.source.read(planes, layout.box(tile))
        data = seal_chunk(chunk, file.records(file.images[0], chunk))
        checksum = fingerprint([tiles.plane(tile, plane) for plane in planes])
        return data, checksum, contributions(tiles.raster, overviews, layout.box(tile), planes, cells)

    spool = spooled(job.spool_folder)
    overview_cells = OverviewCells(tiles.raster, overviews, job.spool_folder)
    fingerprints = []
    checksum = 0
    results = reported(ordered_map(read, range(layout.chunks), job.threads), "decoding", layout.chunks, job.progress)
    for chunk, (data, cells_checksum, found) in enumerate(results):
        spool.write(data)
        checksum = content_checksum(data, checksum)
        fingerprints.append(cells_checksum)
        overview_cells.add(layout.planes_of[layout.locate(chunk)[1]], found)
    front = replace(file.front, version=VERSION, overviews=(), content_checksum=checksum.to_bytes(CRC_BYTES, "little"))
    return job.complete(EncodedRaster(front, spool, fingerprints, ErrorStats(), overview_cells.finished()))
