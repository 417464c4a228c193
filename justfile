# List the recipes
default:
    @just --list

# Run every test, or those whose name holds the given text
test *filter:
    cargo test --workspace {{ filter }}

# Check formatting, clippy and shell scripts
lint:
    bash .ci/lint

# Measure release binaries; --quick takes few samples, and a word picks the groups whose name holds it
bench *arguments:
    cargo bench --bench crewline -- {{ arguments }}

# Watch a crew at work; --claude uses your Claude Code
demo *arguments:
    cargo build --quiet
    cargo run --quiet -- demo {{ arguments }}
