# A tag drafts a GitHub release. It also publishes to PyPI and npm once the repository's variable
# PUBLISH is `true`, which needs this workflow to be a trusted publisher there, in the environment `release`.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # One for each line of .ci/platforms. The runner's own glibc does not matter.
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup override set 1.95
      - name: Build, pack and try the packages
        run: bash .ci/dist dist
        env:
          PUBLISH: ${{ vars.PUBLISH }}
      - uses: actions/upload-artifact@v6
        with:
          name: ompkit-${{ matrix.os }}
          path: dist/
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: built
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        # Every runner writes the npm package that is common to all platforms.
        run: |
          mkdir dist && for folder in built/*; do cp "$folder"/* dist; done
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
      - uses: actions/upload-artifact@v6
        with:
          name: packages
          path: dist/

  pypi:
    if: vars.PUBLISH == 'true'
    needs: draft
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: packages
      - run: mkdir dist && mv ./*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1

  npm:
    if: vars.PUBLISH == 'true'
    needs: draft
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: packages
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - name: Publish each platform's package, and then the one that needs them
        run: for package in ./ompkit-[a-z]*.tgz ./ompkit-[0-9]*.tgz; do npm publish "$package"; done
