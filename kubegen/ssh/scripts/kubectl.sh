# Runs kubectl on a control plane.

# The status 75 tells kubegen to ask another one.
if_ready() { kubegen-kubectl get --request-timeout=5s --raw=/readyz </dev/null &>/dev/null || exit 75; kubegen-kubectl "$@"; }

# Has all objects of the resource $1 written to etcd again, under the key in use. The other arguments start kubectl.
# An empty patch changes nothing else. `kubectl replace` would alter what `kubectl apply` has noted.
rewrite() {
  count=$("${@:2}" get "$1" --all-namespaces --output=name | wc -l)
  ((count == 0)) || "${@:2}" get "$1" --all-namespaces --output=json | "${@:2}" patch --filename=- --type=merge '--patch={}' >/dev/null
}

"$@"
