# Copies the host keys from the folder $1 to /etc/ssh. The installer that kexec starts takes them over only from there.
for key in "$1"/ssh_host_*; do [[ ! -e $key ]] || cp -p "$key" /etc/ssh/; done
