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
