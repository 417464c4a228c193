#!/usr/bin/env bash
# Lints the interop tests' Python, with a linter that it installs under target/.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools="${CARGO_TARGET_DIR:-target}/tmp/interop/linters"
python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check ruff==0.17.8
"$tools/bin/ruff" check --no-cache tests/interop/python
"$tools/bin/ruff" format --no-cache --check tests/interop/python
