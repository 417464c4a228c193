#!/usr/bin/env bash
# Rewrites the linker scripts beside it: the functions that everyday use runs, in the order of their first users.
# A stale script does no harm but to speed and memory. Needs valgrind.
set -euo pipefail
cd "$(dirname "$0")/../.."

scratch=$(mktemp -d)
trap 'crewline stop >/dev/null 2>&1; rm -rf "$scratch"' EXIT
for program in crewline crewline-mcp; do
  cargo rustc --locked --release --bin "$program" -- -C strip=none
  cp "${CARGO_TARGET_DIR:-target}/release/$program" "$scratch"
done

isolated() { env -i HOME="$scratch" CREWLINE_HOME="$scratch/home" PATH="$scratch:/usr/bin:/bin" "$@"; }
crewline() { isolated crewline "$@"; }

# Runs a program, and keeps the names of its functions under a stage.
traced() {
  local stage=$1
  shift
  isolated ${token:+"CREWLINE_TOKEN=$token"} "$(command -v valgrind)" --quiet --tool=callgrind --demangle=no \
    --child-silent-after-fork=yes --callgrind-out-file="$scratch/$stage.%p" "$@"
}

# Reads pairs of a method and its parameters, and makes one request at a time.
converse() {
  local id=0 method params
  coproc shim { token=$1 traced shim crewline-mcp; }
  local requests=${shim[1]} replies=${shim[0]} pid=$!
  while read -r method params; do
    echo "{\"jsonrpc\":\"2.0\",\"id\":$((++id)),\"method\":\"$method\",\"params\":$params}" >&"$requests"
    read -r <&"$replies"
    ((id > 1)) || echo '{"jsonrpc":"2.0","method":"notifications/initialized"}' >&"$requests"
  done
  exec {requests}>&-
  wait "$pid"
}

start_broker() {
  rm -f "$scratch/ready"
  traced "$1" crewline serve >"$scratch/ready" &
  broker=$!
  until [[ -s $scratch/ready ]]; do kill -0 "$broker" && sleep 0.1; done
}

stop_broker() {
  crewline stop
  wait "$broker"
}

pass_mail() {
  local task
  crewline crew add web
  crewline bot add editor --engine external
  crewline bot add reader --engine external
  traced send crewline send @editor Hello
  task=$(crewline ask @editor Hello --no-wait)
  converse "$(crewline bot token @editor)" <<END
initialize {"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"layout","version":"1"}}
tools/list {}
tools/call {"name":"crew_roster","arguments":{},"_meta":{"progressToken":1}}
tools/call {"name":"my_tasks","arguments":{}}
tools/call {"name":"complete_task","arguments":{"task_id":"$task","result":"Done"}}
tools/call {"name":"my_tasks","arguments":{"wait_seconds":1}}
tools/call {"name":"send_message","arguments":{"to":"reader","body":"Hello"}}
tools/call {"name":"send_message","arguments":{"to":"reader","body":"Hello","kind":"task"}}
END
}

run_a_bot_and_look() {
  crewline bot add echo --engine command -- cat
  traced commands crewline ask @echo Hello
  for command in status tasks inbox log; do traced commands crewline "$command"; done
}

# A Rust name ends in a hash that differs from build to build, so that becomes a wildcard.
write_script() {
  local program=$1 stage
  shift
  {
    echo "/* Written by make.sh. */"
    echo "SECTIONS { .text.everyday : {"
    echo "*crt*.o(.text)"
    for stage; do
      sed -nE "s/^c?fn=\([0-9]+\) ([^' ]+).*/\1/p" "$scratch/$stage".* |
        grep -Fxf <(nm --defined-only --format=just-symbols "$scratch/$program") |
        sed -E 's/17h[0-9a-f]{16}E.*/17h*/' | LC_ALL=C sort -u
    done | awk '!seen[$0]++ { print "*(.text." $0 " .text.unlikely." $0 ")" }'
    echo "} } INSERT AFTER .text;"
  } >"packaging/layout/$program.ld"
}

{
  start_broker mail
  pass_mail
  stop_broker
  start_broker bots
  run_a_bot_and_look
  stop_broker
} >/dev/null
write_script crewline send mail bots commands
write_script crewline-mcp shim
