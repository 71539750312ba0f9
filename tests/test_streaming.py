"""Large rasters are read in windows, and planned from a sample."""

import numpy as np
import pytest
from terrain import largest_error, read, terrain, write

import nfcodec
from nfcodec.gdal.sources.dataset import DatasetSource


@pytest.fixture
def small_limits(monkeypatch):
    """Makes a raster of a few tiles count as large. Gives the number of values in each read."""
    monkeypatch.setattr("nfcodec.encoder.streaming.SPAN_BYTES", 2**20)
    monkeypatch.setattr("nfcodec.gdal.export.writing.STRIP_BYTES", 2**20)
    monkeypatch.setattr("nfcodec.encoder.multiscale.planner.SAMPLE_CELLS", (0, 200_000))
    sizes, read_bands = [], DatasetSource.read_bands

    def counting(self, bands, box):
        sizes.append(len(bands) * box.shape[0] * box.shape[1])
        return read_bands(self, bands, box)

    monkeypatch.setattr(DatasetSource, "read_bands", counting)
    return sizes


def test_a_striped_mosaic_streams_both_ways(tmp_path, small_limits):
    cells, parts = terrain((1100, 1400)), []
    for left in (0, 700):
        path = write(tmp_path / f"{left}.tif", cells[:, left : left + 700], compress="deflate")
        place = 'yOff="0" xSize="700" ySize="1100"/>'
        parts.append(
            f"<SimpleSource><SourceFilename>{path}</SourceFilename>"
            f'<SrcRect xOff="0" {place}<DstRect xOff="{left}" {place}</SimpleSource>'
        )
    band = f'<VRTRasterBand dataType="Float32" band="1">{"".join(parts)}</VRTRasterBand>'
    (mosaic := tmp_path / "mosaic.vrt").write_text(
        f'<VRTDataset rasterXSize="1400" rasterYSize="1100">{band}</VRTDataset>'
    )
    report = nfcodec.compress(mosaic, max_error=0.5, steps=20)
    assert max(small_limits) < cells.size / 4
    assert largest_error(cells, read(nfcodec.decompress(report.path).output["path"])) <= 0.5


def test_many_bands_are_read_a_group_at_a_time(tmp_path, small_limits):
    cells = np.array([terrain((200, 500), "int16", seed) for seed in range(40)])
    report = nfcodec.compress(write(tmp_path / "bands.tif", cells), steps=5)
    assert max(small_limits) < cells.size / 2
    assert np.array_equal(read(nfcodec.decompress(report.path).output["path"]), cells)


@pytest.mark.parametrize("fill", [np.nan, 0])
@pytest.mark.parametrize("options", [{"max_error": 1}, {"rmse": 0.1}, {"size": 4000}])
def test_data_that_the_sample_misses_is_still_modelled(small_limits, options, fill):
    cells = np.full((1500, 1500), fill, "float32")
    cells[:90, :90] = terrain((90, 90), relief=20)
    report = nfcodec.info(nfcodec.encode(cells, **options))
    assert report.weights_bytes and report.bytes < 9000 and not report.lossless


def test_a_striped_output_holds_each_strip_once(tmp_path, small_limits):
    packed = nfcodec.compress(write(tmp_path / "wide.tif", terrain((200, 6000), "int16")), effort=0).path
    sizes = [nfcodec.decompress(packed, overwrite=True, co={"tiled": tiled}).output["bytes"] for tiled in ("yes", "no")]
    assert sizes[1] < 1.1 * sizes[0]


def test_the_cache_holds_a_row_of_tiles(monkeypatch):
    monkeypatch.setattr("nfcodec.reader.cache.DEFAULT_CACHE_BYTES", 2**19)
    reader = nfcodec.open(nfcodec.encode(terrain((100, 6000)), effort=0, max_error=1))
    reader.read(window=((0, 1), (0, 6000)))
    monkeypatch.setattr("nfcodec.reader.file_tiles.decode_chunk", None)
    assert reader.read(window=((1, 2), (0, 6000))).shape == (1, 1, 6000)
