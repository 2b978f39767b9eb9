#!/bin/bash
# Runs in the guest: makes each suite's mounts under /run/mounts, with their servers on loopback, and
# runs the tests.
set -Eeuo pipefail
here=$(dirname "$0") packages=$1 node=$2
read -ra suites <<<"$3"
trap 'dmesg | tail; tail /var/log/samba/log.*' ERR
export PATH=$packages/sbin:$packages/usr/sbin:$packages/bin:/usr/sbin:/usr/bin:/sbin:/bin
triplet=$(uname -m)-linux-gnu
libraries=$packages/usr/lib/$triplet
export LD_LIBRARY_PATH=$libraries:$packages/lib/$triplet

# Each mount stands for a machine: it has caches of its own, and for version 4 an identity of its own.
# A server never recalls a delegation for its holder's own opens, so mounts that shared an identity
# would each grant locks from their cache. Version 3 is the reverse: it numbers lock owners for each
# server address, so its mounts must share one.
mount_nfs() {
  mkdir "$2"
  echo -n "$2" >/sys/module/nfs/parameters/nfs4_unique_id
  mount.nfs "$1" "$PWD/$2" -o "nosharecache,$3"
}

set_up_nfs() {
  mkdir -p server /run/rpcbind /var/lib/nfs/{sm,sm.bak,v4recovery}
  touch /var/lib/nfs/{etab,rmtab}
  echo '_rpc:x:900:65534::/run/rpcbind:/bin/false' >>/etc/passwd
  mount -t tmpfs -o mode=755 export server
  mkdir server/locks
  mount -t nfsd nfsd /proc/fs/nfsd
  rpcbind
  rpc.statd --no-notify
  exportfs -i -o rw,fsid=0,no_root_squash,no_subtree_check 127.0.0.0/8:/run/mounts/server
  rpc.mountd
  rpc.nfsd --grace-time 10 --lease-time 60 8

  local host=1 name option
  for name in a b; do
    mount_nfs "127.0.0.$((++host)):/" "v4.2-$name" vers=4.2
    mount_nfs "127.0.0.1:$PWD/server" "v3-$name" vers=3
  done
  for option in nolock local_lock={all,flock,posix}; do
    mount_nfs "127.0.0.1:$PWD/server" "v3-$option" "vers=3,$option"
  done
  mount_nfs 127.0.0.1:/ v4.2-local_lock=all vers=4.2,local_lock=all
}

# Each mount has a connection and caches of its own, and to the server is another machine.
mount_smb() {
  mkdir "$1"
  mount -i -t cifs //127.0.0.1/share "$1" -o "ip=127.0.0.1,sec=none,user=,nosharesock${2:+,$2}"
}

set_up_smb() {
  mkdir -p smb-server /run/samba/ncalrpc /var/{lib,cache,log}/samba /var/lib/samba/private
  truncate -s 32M /run/smb.img
  mkfs.ext4 -q /run/smb.img
  mount -o loop /run/smb.img smb-server
  mkdir smb-server/locks
  LD_LIBRARY_PATH+=:$libraries/samba smbd --configfile="$here/smb.conf"
  until (: </dev/tcp/127.0.0.1/445) 2>/dev/null; do sleep 0.1; done
  mount_smb smb-a
  mount_smb smb-b
  mount_smb smb-nobrl nobrl
  mount_smb smb-noserverino noserverino
}

set_up_btrfs() {
  mkdir btrfs
  truncate -s 32M /run/btrfs.img
  mkfs.btrfs -q --mixed /run/btrfs.img >/dev/null
  mount -o loop /run/btrfs.img btrfs
}

set_up_case_folding() {
  mkdir vfat casefold
  truncate -s 8M /run/{vfat,casefold}.img
  busybox mkdosfs /run/vfat.img
  mkfs.ext4 -q -O casefold /run/casefold.img
  mount -o loop /run/vfat.img vfat
  mount -o loop /run/casefold.img casefold
  mkdir casefold/folded
  chattr +F casefold/folded
}

mkdir /run/mounts
cd /run/mounts
echo '127.0.0.1 localhost' >/etc/hosts
hostname localhost
imports=()
for suite in "${suites[@]}"; do
  "set_up_${suite//-/_}"
  imports+=("--import=./$suite.test.mjs")
done

# One process for all, since starting Node is slow under emulation.
cd "$here"
NO_COLOR=1 "$node" --test-reporter=spec "${imports[@]}" "${suites[-1]}.test.mjs" </dev/null | cat
