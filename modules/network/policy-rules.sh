# What kube-router calls in place of iptables-restore. It hands over the whole filter table, as it read it a moment ago.
# Only its own chains are written, so that it cannot undo a reload of the firewall that came in between.
# Its final ACCEPT is left out: what a policy allows must still pass the host's firewall, which comes later.

[[ ${1-} != --help ]] || exec "$TOOL-restore" --help

# With --remove its fixed chains go too, and the jumps to them.
awk -v remove="$([[ ${1-} != --remove ]] || echo yes)" -v save="$TOOL-save -t filter" '
  function its(chain) { return chain ~ /^KUBE-(ROUTER|POD-FW|NWPLCY)-/ }

  /^:/ && its(chain = substr($1, 2)) { wanted[chain] = 1 }
  /^-[AI] / && its($2) && !/--mark 0x20000\/0x20000 -j ACCEPT/ { rules[++count] = $0 }

  END {
    while ((save | getline) > 0) {
      if (/^:/ && its(chain = substr($1, 2)) && !(chain in wanted)) stale[chain] = 1
      if (remove && /^-A / && !its($2) && its($NF)) rules[++count] = "-D" substr($0, 3)
    }
    if (close(save)) exit 1

    print "*filter"
    for (chain in wanted) print ":" chain " - [0:0]"
    for (chain in stale) print ":" chain " - [0:0]"
    for (at = 1; at <= count; at++) print rules[at]
    for (chain in stale) print "-X " chain
    print "COMMIT"
  }
' | "$TOOL-restore" --wait --noflush
