name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  platforms:
    uses: ./.github/workflows/platforms.yml
  draft:
    needs: platforms
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          # The archives are named for the version in Cargo.toml, which must be the tag's.
          test -f "kafsck-$GITHUB_REF_NAME-x86_64-linux.tar.gz"
          sha256sum kafsck-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes kafsck-* SHA256SUMS
  pypi:
    # Set the variable once PyPI has this workflow as the project's trusted publisher.
    if: vars.PUBLISH_TO_PYPI == 'true'
    needs: draft
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
      - run: mkdir dist && mv kafsck-*.whl dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
