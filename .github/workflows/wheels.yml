# A tag vX.Y.Z releases that version. Each week, and when started by hand, a dated version goes to TestPyPI.
name: Wheels

on:
  push:
    tags: ["v*"]
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      date: ${{ steps.date.outputs.date }}
    steps:
      - uses: actions/checkout@v4
      - name: The tag names the version
        if: github.event_name == 'push'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
      - name: One date for every job
        id: date
        if: github.event_name != 'push'
        run: echo "date=$(date -u +%Y%m%d)" >> "$GITHUB_OUTPUT"

  build:
    needs: version
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        python: ["3.10", "3.11", "3.12"] # The wheel for 3.12 serves every later Python.
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: make wheels WHEEL_PYTHON=${{ matrix.python }}
        env:
          THOR_DEV_DATE: ${{ needs.version.outputs.date }}
      - name: Keep one set of kernel wheels for each processor
        if: matrix.python != '3.12'
        run: rm bindings/python/dist/thor_cuda_kernels_*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}-python${{ matrix.python }}
          path: bindings/python/dist/*.whl
          if-no-files-found: error

  test:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        python: ["3.10", "3.11", "3.12", "3.13"]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          pattern: ${{ matrix.runner }}-python*
          merge-multiple: true
      - run: pip install ./thor_cuda_kernels_*.whl ./thor_cuda-*-"cp${BUILT_FOR/./}"-*.whl
        env:
          BUILT_FOR: ${{ matrix.python == '3.13' && '3.12' || matrix.python }}
      - run: thor info && thor check

  publish:
    needs: test
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    environment: ${{ github.event_name == 'push' && 'pypi' || 'testpypi' }}
    permissions:
      contents: read
      id-token: write # twine exchanges this for an upload token.
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          pattern: ${{ matrix.runner }}-python*
          merge-multiple: true
          path: bindings/python/dist
      - run: pip install 'pip>=25.1' && pip install --group release
      - run: cmake -DTHOR_RELEASE_ACTION=publish -P cmake/ThorWheelRelease.cmake
        env:
          THOR_PUBLISH_CONFIRM: "YES"
          THOR_TWINE_REPOSITORY: ${{ github.event_name == 'push' && 'pypi' || 'testpypi' }}
