# shellcheck shell=bash
# The kubelet stops at a checkpoint that another policy, or other reservations, have made. Each line of $MANAGERS
# holds a manager, its policy, and a digest of all its settings.

while read -r manager policy digest; do
  [[ $manager ]] || continue
  checkpoint=/var/lib/kubelet/${manager}_manager_state
  made_with=$(cat "$checkpoint.kubegen" 2>/dev/null || echo "$digest")
  if [[ -e $checkpoint ]] && { [[ $made_with != "$digest" ]] || ! grep -qF "\"policyName\":\"$policy\"" "$checkpoint"; }; then
    echo "The $manager manager has other settings now. Removing $checkpoint."
    rm "$checkpoint"
  fi
  mkdir -p "${checkpoint%/*}"
  echo "$digest" >"$checkpoint.kubegen"
done <<<"$MANAGERS"
