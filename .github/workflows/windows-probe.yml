# Finds out how far Windows is from working. It gates nothing.
name: windows-probe

on: workflow_dispatch

permissions:
  contents: read

jobs:
  probe:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, windows-11-arm]
    runs-on: ${{ matrix.os }}
    continue-on-error: true
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup override set 1.95
      - name: Test the agent library
        run: cargo test --locked -p ompkit --no-default-features --lib
      - name: Test the protocol crate
        if: ${{ !cancelled() }}
        run: cargo test --locked -p ompkit-protocol --features validate
      - name: Send a bridge frame through a named pipe and back
        if: ${{ !cancelled() }}
        run: cargo test --locked -p ompkit-protocol --features validate --test transport
