"""The public names. `lazy_loader` reads them from here."""

from .analysis.comparison import compare as compare
from .analysis.results import Comparison as Comparison
from .analysis.results import SensitivityRow as SensitivityRow
from .analysis.results import Sweep as Sweep
from .analysis.results import SweepRow as SweepRow
from .analysis.results import Verification as Verification
from .analysis.results import WorstCell as WorstCell
from .analysis.sensitivity import sensitivity as sensitivity
from .analysis.sweep import sweep as sweep
from .analysis.verification import verify as verify
from .api.compression import compress as compress
from .api.compression import encode as encode
from .api.decompression import decompress as decompress
from .api.opening import open as open
from .api.preparation import prepare as prepare
from .api.qgis import write_qgis_plugin as write_qgis_plugin
from .api.sources import RasterSource as RasterSource
from .api.writer import Writer as Writer
from .batch import Outcome as Outcome
from .batch import compress_many as compress_many
from .encoder.options import Options as Options
from .errors import FormatError as FormatError
from .errors import NfzError as NfzError
from .errors import OptionError as OptionError
from .errors import TargetError as TargetError
from .gdal.server.server import Server as Server
from .gdal.server.server import serve as serve
from .gdal.virtual.opener import opener as opener
from .io.byte_sources import Location as Location
from .io.folders import find_files as find_files
from .names import redact as redact
from .reader.arrays import decode as decode
from .reader.reader import Reader as Reader
from .reader.report import OutputReport as OutputReport
from .reader.report import PhysicalErrors as PhysicalErrors
from .reader.report import Report as Report
from .reader.report import RoundingEffect as RoundingEffect
from .reader.report import info as info
from .runtime.progress import Progress as Progress

__version__: str
