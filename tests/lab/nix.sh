#!/usr/bin/env bash
# The operator's `nix`: the real one, except that a host's system is the lab's, and that kubegen's question
# about a host is evaluated once for each state of the flake.
set -euo pipefail

for word; do
  if [[ " $* " == *" build "* && $word =~ ^(.*)#nixosConfigurations\.\"(.*)\"\.config\.system\.build\.toplevel$ ]]; then
    exec "$LAB_PYTHON" -m tests.lab.evaluate "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
  fi
done
[[ " $* " == *" .#nixosConfigurations "* && " $* " != *" --impure "* ]] || exec "$LAB_NIX" "$@"

state=$(find . -type f ! -name cluster.yaml ! -name cluster.lock.json -exec sha256sum {} + | sort)
note=$LAB_ANSWERS/$(sha256sum <<<"$* $state" | cut -c -64)
if [[ ! -e $note ]]; then
  mkdir -p "$LAB_ANSWERS"
  "$LAB_NIX" "$@" >"$note.$$"
  mv "$note.$$" "$note"
fi
cat "$note"
