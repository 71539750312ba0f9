"""Decoded cells as files of any GDAL format, on any grid."""
