#!/usr/bin/env bash
# Installs Debian's Chromium, unless one is on PATH, for the tests of the pages and for tools/picture.py.
set -euo pipefail

for name in chromium chromium-browser google-chrome; do
  if command -v "$name" >/dev/null; then
    exit 0
  fi
done

if ! command -v apt-get >/dev/null; then
  echo "tools/browser.sh needs apt-get. Or put chromium, chromium-browser or google-chrome on PATH yourself." >&2
  exit 1
fi

as_root=(env)
if [[ $EUID != 0 ]]; then
  as_root=(sudo env)
fi
"${as_root[@]}" apt-get update --quiet
"${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends chromium fonts-liberation
