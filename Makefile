PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-gis lint wheel lite lowest

demo: $(INSTALLED)
	@mkdir -p demo
	@echo "== The default: a small network, and corrections that guarantee the error"
	$(BIN)/nfz compress examples/dem.tif -o demo/dem.nfz --max-error 25 --overwrite
	$(BIN)/nfz decompress demo/dem.nfz --grid 360 --overwrite --quiet
	@echo "== A coordinate field: weights alone, evaluated at each output cell"
	$(BIN)/nfz compress examples/dem.tif -o demo/siren.nfz --preset siren --weights int8 --size 20KB --overwrite
	$(BIN)/nfz decompress demo/siren.nfz --grid 360 --overwrite --quiet
	@echo "== Both are decoded to 720 x 360: demo/dem.decoded.tif and demo/siren.decoded.tif"

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2

# It needs GDAL's programs, QGIS with its Python support, and xvfb-run.
test-gis: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 tests/gis

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

wheel: $(INSTALLED)
	$(BIN)/python tests/check_wheel.py

lite:
	$(PYTHON) tests/check_lite.py

lowest:
	$(PYTHON) tests/check_lowest.py

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
