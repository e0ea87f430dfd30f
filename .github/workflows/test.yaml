name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 50
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.13"]
    # The tests fetch HTCondor from a Debian mirror, which Ubuntu's apt does not know.
    container: python:${{ matrix.python }}-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # a test takes over from the last release
      # HTCondor refuses jobs from root, and a container may not make a user namespace.
      - run: useradd --create-home tester && chown -R tester .
      - run: runuser -u tester -- env HOME=/home/tester scripts/test
