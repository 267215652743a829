# Runs a command with the files of the tar archive on standard input, which stay in memory and go with it.

LENT_DIR=$(mktemp -d /run/kubegen-lent.XXXXXX)
trap 'rm -rf "$LENT_DIR"' EXIT
tar -xf - -C "$LENT_DIR"
LENT_DIR=$LENT_DIR "$@"
