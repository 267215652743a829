#!/usr/bin/bash
# Of what k3s' own script does, all that has an effect without pods.
systemctl stop k3s
PATH+=:/usr/bin # where a test can put a program
if [ -n "$(command -v tailscale)" ]; then tailscale set --advertise-routes=; fi
