#!/usr/bin/env bash
# The long runs. Name some of kills, histories, limits and fuzz, or get all. Fuzzing needs cargo-fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."

kills() {
  KILLS=${KILLS:-1000} cargo test --workspace --test proofs kills:: -- --nocapture
  CHANGE_KILLS=${CHANGE_KILLS:-60} cargo test --workspace --test changes kills::
}

histories() {
  PROPTEST_CASES=${PROPTEST_CASES:-2000} cargo test --workspace --lib proofs::
  SPEC_HISTORIES=${SPEC_HISTORIES:-100} cargo test --workspace --test specs never_unapproved
  CHANGE_HISTORIES=${CHANGE_HISTORIES:-100} cargo test --workspace --test changes histories::
}

limits() {
  cargo test --workspace --test proofs limits:: -- --include-ignored
}

fuzz() {
  local package=fuzz/.package seeds target
  cp Cargo.lock "$package/"
  for seeds in fuzz/seeds/*; do
    target=${seeds##*/}
    mkdir -p "$package/corpus/$target"
    # Our code is safe Rust: a sanitizer would need nightly, and overflow checks find more.
    cargo fuzz run --fuzz-dir "$package" --dev --sanitizer none "$target" "$package/corpus/$target" "$seeds" -- \
      -max_total_time="${FUZZ_SECONDS:-60}" -max_len=6000 -timeout=10 -rss_limit_mb=512 \
      -verbosity=0 -print_funcs=0 -print_final_stats=1
  done
}

(($#)) || set -- kills histories limits fuzz
for run; do
  case $run in
    kills) kills ;;
    histories) histories ;;
    limits) limits ;;
    fuzz) fuzz ;;
    *) echo "There is no run called $run. Use kills, histories, limits or fuzz." >&2 && exit 2 ;;
  esac
done
