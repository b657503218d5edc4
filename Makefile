PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo notebooks test lint validate benchmark

demo: .venv/installed
	$(BIN)/jaxpta detect --out results/demo --overwrite

notebooks: .venv/installed-notebooks
	$(BIN)/jupyter lab $(JUPYTER_OPTIONS) notebooks

# Most of the tests' time is compilation. `make validate` compiles as users do.
test: export XLA_FLAGS += --xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true
# Each core has a worker already, so threads within a call only wait for each other.
test: export XLA_FLAGS += --xla_cpu_multi_thread_eigen=false
test: export OPENBLAS_NUM_THREADS = 1
# Several processes share any GPU.
test validate: export XLA_PYTHON_CLIENT_PREALLOCATE = false
test: .venv/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyrefly check

validate: .venv/installed-dev
	$(BIN)/pytest -m slow -s

benchmark: .venv/installed-benchmark
	$(BIN)/python -m benchmarks

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
