#!/bin/bash
# Runs in the guest: serves NFS on loopback, makes the mounts under /run/mounts, and runs the tests.
set -euo pipefail
packages=$1 node=$2
export PATH=$packages/sbin:$packages/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin
triplet=$(uname -m)-linux-gnu
export LD_LIBRARY_PATH=$packages/usr/lib/$triplet:$packages/lib/$triplet

mkdir -p /run/mounts/{server,vfat,casefold} /run/rpcbind /var/lib/nfs/{sm,sm.bak,v4recovery}
cd /run/mounts
touch /var/lib/nfs/{etab,rmtab}
echo '127.0.0.1 localhost' >/etc/hosts
echo '_rpc:x:900:65534::/run/rpcbind:/bin/false' >>/etc/passwd
hostname localhost

mount -t tmpfs -o mode=755 export server
mkdir server/locks
mount -t nfsd nfsd /proc/fs/nfsd
rpcbind
rpc.statd --no-notify
exportfs -i -o rw,fsid=0,no_root_squash,no_subtree_check 127.0.0.0/8:/run/mounts/server
rpc.mountd
rpc.nfsd --grace-time 10 --lease-time 60 8

# Each mount stands for a machine: it has caches of its own, and for version 4 an identity of its own.
# A server never recalls a delegation for its holder's own opens, so mounts that shared an identity
# would each grant locks from their cache. Version 3 is the reverse: it numbers lock owners for each
# server address, so its mounts must share one.
mount_nfs() {
  mkdir "$2"
  echo -n "$2" >/sys/module/nfs/parameters/nfs4_unique_id
  mount.nfs "$1" "$PWD/$2" -o "nosharecache,$3"
}
host=1
for name in a b; do
  mount_nfs "127.0.0.$((++host)):/" "v4.2-$name" vers=4.2
  mount_nfs "127.0.0.1:$PWD/server" "v3-$name" vers=3
done
for option in nolock local_lock={all,flock,posix}; do
  mount_nfs "127.0.0.1:$PWD/server" "v3-$option" "vers=3,$option"
done
mount_nfs 127.0.0.1:/ v4.2-local_lock=all vers=4.2,local_lock=all

truncate -s 8M /run/{vfat,casefold}.img
busybox mkdosfs /run/vfat.img
mkfs.ext4 -q -O casefold /run/casefold.img
mount -o loop /run/vfat.img vfat
mount -o loop /run/casefold.img casefold
mkdir casefold/folded
chattr +F casefold/folded

# One process for both files, since starting Node is slow under emulation.
cd "$(dirname "$0")"
NO_COLOR=1 "$node" --test-reporter=spec --import ./case-folding.test.mjs nfs.test.mjs </dev/null | cat
