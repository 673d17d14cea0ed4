PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup test test-slow test-install lint demo

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cluster,dev,hub]'
	touch $@

test: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m 'not slow'

test-slow: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

test-install:
	PYTHON=$(PYTHON) sh tests/install.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

demo: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh build/demo
