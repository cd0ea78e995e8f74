#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It mounts the host's files read-only as its root, and goes on there.
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose root /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mkdir /host/dev/shm
mount -t tmpfs tmpfs /host/dev/shm
exec switch_root /host /bin/sh -ec "$(cat /main)"
