name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:12
      # The tests make network, time and mount namespaces, and leave orphans for init to reap.
      options: --privileged --init --shm-size=2g
    env:
      # This machine has neither the large sample traces nor NVIDIA's libraries. See CONTRIBUTING.md.
      TG_TEST_WITHOUT: samples,cuda_toolkit,nccl
    steps:
      - name: Install what the checkout needs
        run: apt-get -qq update && apt-get -qq install -y --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - name: Lint, build and test
        run: |
          git config --global --add safe.directory "$PWD"
          .ci/run
