# shellcheck shell=bash
# Assertions for the scripts that source this.

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

# expect PATTERN TEXT
expect() {
  grep -Eq -- "$1" <<<"$2" || fail "want a line that matches \"$1\" in:" "$2"
}

# needs_only_libc BINARY. Before glibc 2.34, libdl, libpthread and libresolv were files of their own.
needs_only_libc() {
  local dynamic
  dynamic=$(readelf -dW "$1")
  expect 'NEEDED.*\[libc\.so' "$dynamic"
  if grep -E 'NEEDED|RPATH|RUNPATH' <<<"$dynamic" | grep -vE 'NEEDED.*\[(lib(c|dl|pthread|resolv)\.so|ld-linux)'; then
    fail "$1 needs more than libc to start"
  fi
}

# unpack_dist FOLDER ARCH checks an archive that `mage dist` made, and leaves FOLDER/penstock.
unpack_dist() {
  local archive=penstock-linux-$2.tar.gz
  (cd dist && sha256sum -c "$archive.sha256")
  tar -xzf "dist/$archive" -C "$1"
  needs_only_libc "$1/penstock"
}

# compile_double FILE builds the stand-in for NVIDIA's driver.
compile_double() {
  cc -shared -fPIC -O1 -D_GNU_SOURCE -pthread -Wl,-soname,libcuda.so.1,-z,nodelete,-Bsymbolic \
    -o "$1" internal/testkit/cudadouble/libcuda/*.c -ldl
}
