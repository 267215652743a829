# shellcheck shell=bash
# Loads the images in $IMAGES. Each line holds a file, its name and, if a new version should restart
# containers in kube-system, their name. No registry has these images, so they are pinned while they are listed.

pin=io.cri-containerd.pinned mark=kubegen.io/image
ctr() { command ctr --namespace k8s.io "$@"; }
# Each line holds a name and a digest.
listed() { ctr images list "$@" | awk 'NR > 1 { print $1, $3 }'; }
unpin() { ctr images label "$1" "$pin=" "$mark=" >/dev/null; }

declare -A wanted=() pinned=()
while read -r file name container; do
  [[ $file ]] || continue
  wanted[$name]=1
  before=$(listed "name==\"$name\"")
  ctr images import "$file"
  ctr images label "$name" "$pin=pinned" "$mark=true"
  if [[ $container && $before && $before != "$(listed "name==\"$name\"")" ]]; then
    # The name stays the same, so nothing else would. The kubelet starts them again.
    filter="labels.\"io.kubernetes.container.name\"==$container,labels.\"io.kubernetes.pod.namespace\"==kube-system"
    for id in $(ctr containers list --quiet "$filter"); do
      ctr tasks kill "$id" 2>/dev/null || true # it may have ended
    done
  fi
done <<<"$IMAGES"

while read -r name _; do
  [[ ${wanted[$name]-} ]] || unpin "$name"
done < <(listed "labels.\"$mark\"==true" 'name~="^kubegen[.]invalid/"' | grep -v '^sha256:\|@sha256:')

# containerd also keeps each image under its id, with the labels that it had.
while read -r name digest; do
  [[ $name == *sha256:* ]] || pinned[$digest]=1
done < <(listed "labels.\"$pin\"==pinned")
while read -r name digest; do
  [[ ${pinned[$digest]-} ]] || unpin "$name"
done < <(listed "labels.\"$pin\"==pinned")
