#!/usr/bin/env bash
# tools/conda.sh NAME PACKAGE... installs packages from conda-forge into .tools/NAME. A second run does nothing.
set -euo pipefail

prefix="$(cd "$(dirname "$0")/.." && pwd)/.tools/$1"
packages=("${@:2}")
# Written last, so that an interrupted install is repeated.
stamp="$prefix/installed"

if [[ -f $stamp && $(<"$stamp") == "${packages[*]}" ]]; then
  exit 0
fi

if ! command -v micromamba >/dev/null; then
  echo "tools/$1.sh needs micromamba: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
  exit 1
fi

rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
echo "${packages[*]}" >"$stamp"
