#!/usr/bin/env bash
# On demand: boots an arm64 kernel with 64 KiB pages under QEMU, and runs short tests in it on ext4. User-mode emulation
# would not do, as it has no O_DIRECT, kernel AIO or io_uring. The first run compiles the kernel from Debian's sources.
# PENSTOCK_ARM64_PACKAGES replaces the list of packages.
set -euo pipefail
source ci/expect.sh
source ci/debian.sh

read -ra packages <<<"${PENSTOCK_ARM64_PACKAGES:-./aio ./internal/core/crc ./internal/core/hostmem ./internal/core/pagecache \
./internal/testkit/cudadouble ./internal/testkit/cufiledouble ./csrc/dl ./csrc/cuda ./csrc/cufile ./gds ./gds/cufile}"
kernel_source=linux-source-6.12
cache=$PENSTOCK_TEST_PREFIXES/arm64
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
debian bc bison flex gcc-aarch64-linux-gnu libc6-dev-arm64-cross mmdebstrap qemu-system-arm xz-utils
mkdir -p "$cache"

kernel=$cache/$kernel_source-$(sha256sum <ci/arm64/kernel.config | cut -c -12)
if [[ ! -f $kernel ]]; then
  echo "compiling the kernel"
  debian "$kernel_source"
  mkdir "$work/linux"
  tar -xf "/usr/src/$kernel_source.tar.xz" -C "$work/linux" --strip-components=1
  make=(make -s -C "$work/linux" -j "$(nproc)" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
  "${make[@]}" allnoconfig KCONFIG_ALLCONFIG="$PWD/ci/arm64/kernel.config"
  "${make[@]}" Image
  mv "$work/linux/arch/arm64/boot/Image" "$kernel"
fi
# The tests compile the doubles, so the guest has a compiler of its own.
if [[ ! -d $cache/root ]]; then
  mmdebstrap -q --variant=extract --arch=arm64 --include=busybox,e2fsprogs,gcc,libc6-dev,mount bookworm "$work/extracted"
  mv "$work/extracted" "$cache/root"
fi

root=$work/root
cp -a "$cache/root" "$root"
install ci/arm64/init.sh "$root/init"
for package in "${packages[@]}"; do
  GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc go test -c -vet=off -o "$root/src/$package/tests" "$package"
  git ls-files -z "$package" | xargs -0 cp --parents -t "$root/src"
done
printf '%s\n' "${packages[@]}" >"$root/src/packages"
mkfs.ext4 -q -b 4096 -d "$root" "$work/disk" 12G

timeout 60m qemu-system-aarch64 -machine virt -cpu neoverse-n1 -smp 2 -m 6G -nographic -no-reboot -nic none \
  -drive "file=$work/disk,format=raw,if=none,id=disk,cache=unsafe" -device virtio-blk-device,drive=disk \
  -kernel "$kernel" -append 'root=/dev/vda rw init=/init console=ttyAMA0 quiet panic=-1' </dev/null | sed -u 's/\r$//' | tee "$work/log"

expect '^aarch64 .* with pages of 64 kB$' "$(<"$work/log")"
for package in "${packages[@]}"; do
  grep -q "^ok $package:" "$work/log" || fail "$package did not pass"
done
