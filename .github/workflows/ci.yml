name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # The public test data may not be shipped, so the tests that need it are skipped here.
  YOLOCLI_TEST_DATA: none

jobs:
  everything:
    runs-on: ubuntu-latest
    container: python:3.14 # It is Debian, from which .ci/run installs jq and Chromium.
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: .ci/run

  quick-tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python -m pip install --editable ".[dev]"
      - run: python -m pytest -m "not slow" --numprocesses auto --dist worksteal
