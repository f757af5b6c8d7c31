#!/usr/bin/env bash
# Compiles every C file, the doubles and probes too, with warnings as errors.
set -euo pipefail

cuda_headers=("$PENSTOCK_TEST_PREFIXES"/cufile-1.17/targets/*/include)
status=0
while IFS= read -r -d '' file; do
  read -ra package_flags < <(go list -e -f '{{join .CgoCPPFLAGS " "}} {{join .CgoCFLAGS " "}}' "./$(dirname "$file")")
  # The tests compile their doubles with these macros.
  ((${#package_flags[@]})) || package_flags=(-D_GNU_SOURCE= '-DSTAND_IN=""')
  # Some warnings appear only with the optimiser on.
  "${CC:-gcc}" -O2 -Wall -Wextra -Werror "${package_flags[@]}" -isystem "${cuda_headers[0]}" -c "$file" -o /dev/null || status=1
done < <(git ls-files -z '*.c')
exit "$status"
