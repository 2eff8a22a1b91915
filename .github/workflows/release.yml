# Builds the four release archives. It publishes nothing: they are the run's artifacts.
name: release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: '1.95'

jobs:
  linux:
    strategy:
      matrix:
        include:
          - { processor: x86_64, machine: ubuntu-24.04 }
          - { processor: aarch64, machine: ubuntu-24.04-arm }
    runs-on: ${{ matrix.machine }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: .ci/release dist
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.processor }}
          path: dist/
          if-no-files-found: error

  macos:
    needs: linux
    strategy:
      matrix:
        include:
          - { processor: x86_64, machine: macos-15-intel }
          - { processor: aarch64, machine: macos-15 }
    runs-on: ${{ matrix.machine }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Install the GNU tools that the script uses
        run: |
          brew install bash coreutils findutils gnu-tar
          for tools in coreutils findutils gnu-tar; do
            echo "$(brew --prefix "$tools")/libexec/gnubin" >> "$GITHUB_PATH"
          done
      - uses: actions/download-artifact@v5
        with:
          name: linux-${{ matrix.processor }}
          path: dist/
      - run: '"$(brew --prefix)/bin/bash" .ci/release dist'
      - uses: actions/upload-artifact@v4
        with:
          name: macos-${{ matrix.processor }}
          path: dist/*-apple-darwin.*
          if-no-files-found: error
