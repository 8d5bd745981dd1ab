# Builds a wheel and an archive on each platform, installs the wheel, and compares what it does with x86-64 Linux.
name: Platforms
on:
  workflow_call:
permissions:
  contents: read
jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: x86_64-linux, runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {name: aarch64-linux, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {name: x86_64-macos, runner: macos-15-intel, target: x86_64-apple-darwin}
          - {name: aarch64-macos, runner: macos-15, target: aarch64-apple-darwin}
          - {name: x86_64-windows, runner: windows-2025, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      NAME: ${{ matrix.name }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install 1.95 --profile minimal --no-self-update && rustup default 1.95
      - if: runner.os == 'Linux'
        run: cargo test --locked
      - run: python -m pip install --constraint .ci/requirements.txt maturin
      # Linux and Windows get their C library linked in. On macOS the flag has no effect.
      - run: python tools/package.py --out dist "$NAME" -- --release --target "$TARGET"
        env:
          RUSTFLAGS: -C target-feature=+crt-static
      - name: Try the wheel
        run: |
          python -m pip install --no-index --find-links dist kafsck
          binary=$(python -c 'import shutil; print(shutil.which("kafsck"))')
          if [[ $RUNNER_OS == Linux ]]; then file "$binary" | grep -E 'static(-pie|ally) linked'; fi
          python -m conformance.platforms record "$binary" "$NAME.json"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.name }}
          path: dist/
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.name }}
          path: ${{ matrix.name }}.json
  compare:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: results
          merge-multiple: true
      - run: python3 -m conformance.platforms compare results/x86_64-linux.json results/*.json
