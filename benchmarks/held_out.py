"""Starting weights that have never seen the raster that they are measured on."""

from pathlib import Path

from train_starting_weights import train_all

from nfcodec.encoder.multiscale import starting_weights

FOLDS = 2


class HeldOut:
    """Deals the rasters into folds, and trains each fold's weights on the others."""

    def __init__(self, rasters, folder, only_chained=False):
        self._files = {}
        Path(folder).mkdir(parents=True, exist_ok=True)
        for fold in range(FOLDS):
            file, measured = Path(folder, f"fold{fold}.npz"), rasters[fold::FOLDS]
            if not file.exists():
                # The largest shape is not used at the default effort.
                others = [path for path in rasters if path not in measured]
                train_all(others, file, only_chained, starting_weights.SHAPES[:-1])
            self._files |= dict.fromkeys(measured, file)

    def use_for(self, raster):
        starting_weights.WEIGHTS_FILE = self._files[raster]
