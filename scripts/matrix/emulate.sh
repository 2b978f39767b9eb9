#!/bin/sh
# Usage: unshare -Urm emulate.sh QEMU LIBRARIES PROGRAM [ARG...]
# Runs a program, and all that it starts, under qemu-user. The handler is registered in the
# private namespace that unshare made (Linux 6.7 and later), so the host is left as it was.
set -eu
case $1 in
  *x86_64) machine='\x3e' ;;
  *aarch64) machine='\xb7' ;;
esac
export QEMU_LD_PREFIX="$2"
qemu=$1
shift 2
handlers=/proc/sys/fs/binfmt_misc
mount -t binfmt_misc none $handlers
# An ELF header's type (executable or shared object) and machine.
printf '%s' ":qemu:M:16:\\x02\\x00$machine\\x00:\\xfe\\xff\\xff\\xff:$qemu:" >$handlers/register
exec "$@"
