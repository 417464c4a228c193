#!/bin/sh
# The demo's reviewer. It exits with 0 to approve, and with 1 to ask for a revision.
sleep "$1"
if git diff main | grep -E '^\+.* 0$'; then
  echo "Nothing is free."
  exit 1
fi
echo "It does what was asked."
