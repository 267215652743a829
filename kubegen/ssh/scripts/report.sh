# Prints a name, and in base64 the output of the command that follows it. No output gives no line.

value=$("${@:2}" 2>/dev/null </dev/null | base64 --wrap=0) || true
[[ -z $value ]] || echo "$1 $value"
