#!/usr/bin/env bash
# bash test/sanitizers/run.sh [--plant] [address|thread...]
# Runs the native module under sanitizers. It needs Linux and GCC, whose Debian package has them.
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! command -v g++ >/dev/null; then
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update
  "${as_root[@]}" apt-get -o DPkg::Lock::Timeout=300 install -y g++
fi
[ -f dist/index.js ] || node scripts/setup.mjs

CXX=g++ exec node test/sanitizers/check.mjs "$@"
