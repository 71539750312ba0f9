"""What reading and writing both know about rasters: valid cells, CRSs and georeferencing."""
