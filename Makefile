# Each target makes the virtual environment if it is missing, and installs what it needs there.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(abspath $(VENV))/bin

.PHONY: demo test lint

demo: $(VENV)/has-websom
	"$(BIN)/websom" demo $(ARGS)

test: $(VENV)/has-test
	"$(BIN)/python" -m pytest $(ARGS)

# The imports are checked in a copy that is laid out as the package is once installed.
lint: $(VENV)/has-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	rm -rf build/layout && mkdir -p build/layout
	cp -R websom build/layout && cp -R corpora webui build/layout/websom
	cd build/layout && "$(BIN)/lint-imports" --no-cache --no-logo ../../pyproject.toml

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-websom: pyproject.toml | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install --editable .
	touch $@

$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install --editable ".[$*]"
	touch $@
