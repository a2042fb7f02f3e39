name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Install the tools that the tests run, and allow sandboxes
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap make openssh-client tmux
          sudo install -m 644 deploy/bedo-bwrap.apparmor /etc/apparmor.d/bedo-bwrap
          sudo apparmor_parser -r /etc/apparmor.d/bedo-bwrap
      - name: Test
        run: cargo test --workspace --locked --no-fail-fast
