#!/usr/bin/env bash
# A producer that writes proto3 JSON with kcat and jq, and reads results with buf.
set -euo pipefail
namespace=${NAMESPACE:-jitney} id=${2:-} schemas=$(dirname "$0")/../../../proto
pairs='.[1:] | map(capture("(?<key>[^=]*)=(?<value>.*)"; "m")) | from_entries'

send() { # TOPIC CONTENT [ARGUMENT]... kcat partitions by crc32, where Jitney uses murmur2. A supervisor moves the record.
    jq -nc --arg id "$id" "\$ARGS.positional | {task_id: \$id, sender_id: \"shell\", $2}" --args -- "${@:3}" |
        kcat -P -b "$BROKERS" -t "$namespace.$1" -k "$id"
}

results() { kcat -C -q -e -b "$BROKERS" -t "$namespace.results" "$@"; }

print_result() {
    until read -r partition offset < <(results -J | jq -r --arg id "$id" 'select(.key == $id) | "\(.partition) \(.offset)"'); do
        sleep 1
    done
    results -p "$partition" -o "$offset" -c 1 -f %s |
        buf convert "$schemas" --type jitney.v1.AgentMessage --from -#format=binpb --to -#format=json |
        jq -r '.taskResult | if .success then .resultData | @base64d else "\(.errorMessage)\n" | halt_error(1) end'
}

case ${1:-} in
submit) send tasks "task_request: {task_description: .[0], parameters: ($pairs)}" "${@:3}" ;;
cancel) send control 'control: {type: "CANCEL"}' ;;
priority) send control 'control: {type: "PRIORITY_CHANGE", new_priority: (.[0] | tonumber)}' "$3" ;;
result) print_result ;;
*) echo "usage: submit ID TEXT [KEY=VALUE]... | cancel ID | priority ID N | result ID" >&2 && exit 1 ;;
esac
