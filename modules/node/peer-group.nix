# The command that runs before a kubelet starts. A bind mount shares its peer group with its source. Each volume
# would then appear under the source as well, where the kubelet takes it for a user and never releases it.
{ kubegenLib, lib, pkgs }:
let
  root = "/var/lib/kubelet";
in
lib.getExe (kubegenLib.script "kubelet-own-peer-group" {
  runtimeInputs = [ pkgs.util-linux pkgs.gnugrep ];
  text = ''
    group=$(findmnt --noheadings --output OPT-FIELDS --mountpoint ${root} | grep -o 'shared:[0-9]*' | tail -n 1) || exit 0
    if findmnt --list --noheadings --output TARGET,OPT-FIELDS | grep -w "$group" | grep -v '^${root}[/ ]' >/dev/null; then
      mount --make-private ${root}
      mount --make-shared ${root}
    fi
  '';
})
