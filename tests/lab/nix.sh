#!/usr/bin/env bash
# The operator's `nix`: the real one, except that a host's system is the lab's, which is built in the lab's store.
# kubegen's question about the hosts is evaluated once for each state of the flake.
set -euo pipefail
export XDG_CACHE_HOME=$LAB_CACHE

case " $* " in
  *" copy --derivation "* | *" --from "* | *" --store "*) exec "$LAB_NIX" "$@" ;;
  *" build "*".drv^out "*) exec "$LAB_PYTHON" -m tests.lab.store "$@" ;;
  *" copy "* | *" path-info "*) exec "$LAB_NIX" "$@" --store "$LAB_STORE" ;;
esac
for word; do
  if [[ " $* " == *" build "* && $word =~ ^(.*)#nixosConfigurations\.\"(.*)\"\.config\.system\.build\.toplevel$ ]]; then
    exec "$LAB_PYTHON" -m tests.lab.evaluate "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
  fi
done
[[ " $* " == *" .#nixosConfigurations --apply "* ]] || exec "$LAB_NIX" "$@"

function=${*: -1} system=system.build.lab
# For the benchmarks, which must not be spared the cost of a real system.
[[ ! ${LAB_WHOLE-} ]] || system='system.build.lab // builtins.seq config.system.build.toplevel.drvPath { }'
extended="builtins.mapAttrs (_: host: host.extendModules { modules = $(<"$LAB_MODULES"); }) hosts"
set -- "${@:1:$#-1}" "hosts: (${function//system.build.toplevel/$system}) ($extended)"
[[ ! ${LAB_WHOLE-} && " $* " != *" --impure "* ]] || exec "$LAB_NIX" "$@"

state=$(find . -name .git -prune -o -type f ! -name cluster.yaml ! -name cluster.lock.json -exec sha256sum {} + | sort)
note=$LAB_ANSWERS/$(sha256sum <<<"$* $state" | cut -c -64)
if [[ ! -e $note ]]; then
  mkdir -p "$LAB_ANSWERS"
  "$LAB_NIX" "$@" >"$note.$$" 2>"$note.$$.traces" || { cat "$note.$$.traces" >&2; exit 1; }
  mv "$note.$$.traces" "$note.traces"
  mv "$note.$$" "$note"
fi
cat "$note.traces" >&2
cat "$note"
