#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. Its root is the host's, read-only, under a layer in memory.
set -e
/bin/busybox --install -s /bin
while read -r module; do insmod "/modules/$module"; done </modules/order
{
  read -r tests
  read -r packages
  read -r node
  read -r suites
} </paths

mkdir /host /layer /guest
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t tmpfs layer /layer
mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /guest
mount -t proc proc /guest/proc
mount -t sysfs sys /guest/sys
mount -t devtmpfs dev /guest/dev
ln -s /proc/self/fd /guest/dev/fd
mount -t tmpfs run /guest/run
ip link set lo up

chroot /guest /bin/bash "$tests/guest.sh" "$packages" "$node" "$suites" && echo 'guest tests passed'
reboot -f
