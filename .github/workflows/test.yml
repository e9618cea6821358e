name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      # With CI set, a test fails for want of an outside program or data set, instead of skipping.
      - run: CI='' python run.py test

  first-run:
    name: From a wheel to a running server
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install .
      - name: Install into each host, and start it as the host would
        working-directory: ${{ runner.temp }}
        run: |
          mkdir Documents
          for host in claude-desktop claude-code cursor vscode codex; do
            portvakt install "$host" Documents
          done
          portvakt doctor
          portvakt demo

  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --editable '.[dev]'
      - run: ruff check && ruff format --check
      - run: lint-imports
      - run: for system in linux darwin win32; do mypy --platform "$system"; done
      - run: npm install --global @anthropic-ai/mcpb@2.1.2
      - run: python scripts/build_bundle.py
      - uses: actions/upload-artifact@v4
        with:
          name: portvakt.mcpb
          path: dist/portvakt.mcpb
