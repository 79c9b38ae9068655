# Shows whether a named pipe could carry the bridge on Windows, and whether the rest works there.
name: windows-probe

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  probe:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, windows-11-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: oven-sh/setup-bun@v2
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup override set 1.95
      - uses: Swatinem/rust-cache@v2
      - name: Probe the transport, from Rust and from Bun
        run: cargo test --locked --package ompkit-protocol --features validate --test transport -- --include-ignored
      - name: Run the tests
        if: ${{ !cancelled() }}
        run: cargo test --locked --no-fail-fast
