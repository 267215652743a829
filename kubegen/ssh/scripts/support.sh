# Takes pairs of a name and a command, and reports all that each command prints.

while (($#)); do
  report "$1" timeout 30 bash -c "exec 2>&1; $2"
  shift 2
done
