# Each target sets up .venv if it has to. Choose another interpreter with PYTHON=python3.13.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed $(VENV)/.kernels

.PHONY: demo test end-to-end backend lint validate benchmark reports figures combinations docs installed floors fuzz

demo: $(READY)
	$(BIN)/adaptrial demo

test: $(READY)
	$(BIN)/pytest -q -n auto

end-to-end: $(READY)
	$(BIN)/pytest -q -n auto -m end_to_end

backend: $(READY)
	$(BIN)/pytest -q -n auto tests/models/pymc

installed: $(READY)
	$(BIN)/pytest -q tests/installed

# The oldest version of each dependency, with no extras, outside the checkout.
floors: $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/floors
	$(BIN)/uv pip install --quiet --python build/floors --resolution lowest-direct .
	cd build/floors && bin/adaptrial demo > demo.txt && bin/adaptrial selftest

fuzz: $(READY)
	$(BIN)/pytest -q -n auto -m "not validation" --hypothesis-profile long tests/fuzz

docs: $(READY)
	$(BIN)/mkdocs build --strict

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

validate: $(READY)
	$(BIN)/pytest -v -n auto -m validation

benchmark: $(READY)
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/models.py
	$(BIN)/python benchmarks/ledger.py
	$(BIN)/python benchmarks/design.py
	$(BIN)/python benchmarks/endpoints.py
	$(BIN)/python benchmarks/rules.py
	$(BIN)/python benchmarks/scaling.py

reports: $(READY)
	$(BIN)/python reports/build.py

figures: $(READY)
	$(BIN)/python docs/figures/build.py

combinations: $(READY)
	$(BIN)/python docs/combinations.py

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[test,lint,docs]"
	touch $@

# Numba notices a change to a kernel's own file, but not to a file that the kernel calls into.
$(VENV)/.kernels: $(wildcard adaptrial/models/quadrature/*.py) adaptrial/base/weighted_draw.py | $(VENV)/.installed
	rm -f adaptrial/models/quadrature/__pycache__/*.nb[ic] adaptrial/allocation/__pycache__/*.nb[ic]
	touch $@
