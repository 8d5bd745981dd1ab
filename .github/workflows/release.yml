name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: cargo test --locked
      - name: Build a static binary
        run: RUSTFLAGS='-C target-feature=+crt-static' cargo install --locked --path . --target host-tuple --root dist
      - name: Try it
        run: |
          file dist/bin/kafsck | grep -E 'static(-pie|ally) linked'
          test "$(dist/bin/kafsck --version)" = "kafsck ${GITHUB_REF_NAME#v}"
          dist/bin/kafsck check --deep --strict fixtures/damaged/data/orders-0
      - name: Pack it
        run: |
          name=kafsck-$GITHUB_REF_NAME-$(uname -m)-linux
          mkdir "$name"
          cp -r dist/bin/kafsck README.md LICENSE NOTICE completions docs man schema "$name"
          tar -czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: kafsck-*.tar.gz
          if-no-files-found: error
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum kafsck-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes kafsck-*.tar.gz SHA256SUMS
