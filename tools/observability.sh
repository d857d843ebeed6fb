#!/usr/bin/env bash
# Installs Prometheus and Docker Compose from conda-forge into .tools/observability, for tests/test_telemetry_stack.py.
set -euo pipefail

prefix="$(cd "$(dirname "$0")/.." && pwd)/.tools/observability"
packages=(prometheus "docker-compose>=2")
# Written last, so that an interrupted install is repeated.
stamp="$prefix/installed"

if [[ -f $stamp && $(<"$stamp") == "${packages[*]}" ]]; then
  exit 0
fi

if ! command -v micromamba >/dev/null; then
  echo "tools/observability.sh needs micromamba: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
  exit 1
fi

rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
echo "${packages[*]}" >"$stamp"
