#!/usr/bin/env bash
# Runs the tests. On Debian or Ubuntu it first installs the programs that they lack.
# The tests install Claude Code, Playwright and the other MCP clients themselves.
set -euo pipefail
cd "$(dirname "$0")/.."

missing=()
for need in bwrap:bubblewrap cc:build-essential chromium:chromium curl:curl faketime:faketime git:git git-lfs:git-lfs make:make \
  nginx:nginx-light npm:npm openssl:openssl   prlimit:util-linux ps:procps python3:python3 script:bsdutils socat:socat ssh-keygen:openssh-client strace:strace systemd-analyze:systemd; do
  PATH="$PATH:/usr/sbin" command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
if ((${#missing[@]})); then
  echo "The tests need: ${missing[*]}" >&2
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}"
fi

cargo test --workspace "$@"
