PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-full lint install

demo: .venv/installed
	$(BIN)/mpu-action demo

test: .venv/installed-dev
	$(BIN)/pytest -m 'not full'

# Only what `test` leaves out.
test-full: .venv/installed-dev
	$(BIN)/pytest -m full

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml
	$(call install,.)

.venv/installed-dev: pyproject.toml
	$(call install,'.[dev]')
	touch .venv/installed

# Except on x86-64, the first install leaves MMAction2 out. The second adds it without decord.
# MMAction2 brings OpenCV builds that need libGL. The headless one works everywhere, if it is installed last.
define install
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --editable $(1)
	$(BIN)/pip install --no-deps 'mmaction2>=1.2,<1.3' einops
	$(BIN)/pip install --force-reinstall --no-deps opencv-python-headless
	touch $@
endef
