#!/bin/busybox sh
# shellcheck shell=sh
# The first process of the guest that ci/jobs/arm64.sh boots. It runs each package's tests and switches the machine off.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/applets CC=gcc HOME=/root
/bin/busybox mkdir -p /applets /proc /sys /tmp /root /run /etc /dev/shm
/bin/busybox --install -s /applets
ln -sf /bin/busybox /bin/sh
ln -sf gcc /usr/bin/cc
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /dev/shm
chmod 1777 /tmp
export PENSTOCK_REQUIRE=cc,aio,uring,direct,tmpfile,root,loop,fuse,doubles

echo "$(uname -m) Linux $(uname -r) with pages of $(awk '/^KernelPageSize/ { print $2, $3; exit }' /proc/self/smaps)"
while read -r package; do
  if (cd "/src/$package" && ./tests -test.short -test.v -test.timeout=30m >/log 2>&1 </dev/null); then
    echo "ok $package: $(grep -c '^--- PASS' /log) passed, $(grep -c '^--- SKIP' /log) skipped"
    grep '^--- SKIP' /log
  else
    grep -vE '^ *(=== |--- PASS)' /log | grep -B 8 -E -e '--- FAIL|^panic|^fatal' | cut -c -300 | head -n 200
    echo "FAIL $package"
  fi
done </src/packages
poweroff -f
