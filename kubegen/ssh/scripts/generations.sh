# shellcheck shell=bash
# Lists the system's generations, each with its number and its store path. The one that boots has a `*` too.

profile=/nix/var/nix/profiles/system
for link in "$profile"-*-link; do
  [[ -e $link && $link =~ -([0-9]+)-link$ ]] || continue
  echo "${BASH_REMATCH[1]} $(readlink -e "$link") $([[ $(readlink "$profile") != "${link##*/}" ]] || echo '*')"
done
