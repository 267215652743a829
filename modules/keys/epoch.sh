# shellcheck shell=bash
# An `epoch` file holds a cluster's id, a rising number, a digest and a revision. $MARKS remembers the highest
# number that a service here has started with. Keys that kubegen did not make have no such file, and pass.
#
#   check FILE   fails if that set is older, or is another set of the same number
#   accept       the same for the set in place, which then becomes the mark

file=${2:-$KEY_DIR/epoch}
[[ -s $file ]] || exit 0
read -r cluster number digest _ <"$file"
mark=$MARKS/${cluster##*/} highest=0 known=
[[ ! -s $mark ]] || read -r highest known <"$mark"

if ((number < highest)) || [[ $number == "$highest" && $digest != "$known" ]]; then
  echo "Refusing keys of epoch $number ($digest): this node has reached $highest ($known). Update your checkout." >&2
  exit 1
fi
if [[ $1 == accept ]] && ((number > highest)); then
  mkdir -p "$MARKS"
  echo "$number $digest" >"$mark.$$"
  sync "$mark.$$"
  mv "$mark.$$" "$mark"
fi
