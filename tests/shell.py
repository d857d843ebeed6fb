"""Runs a script in bash. Its `burnish` commands run in this process, which saves seconds of imports on each."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from conftest import burnish

_FUNCTIONS = r"""
burnish() {
  printf '%s\0' "$@" > "$bridge/arguments"; env -0 > "$bridge/environment"
  echo "$PWD" >&"$ask"; read -r code <&"$tell"
  cat "$bridge/stdout"; cat "$bridge/stderr" >&2; return "$code"
}
uv() { [ "$1 $2" = "run burnish" ] && shift && "$@"; }
"""


def run_script(script, **variables):
    """The exit code and all of the output. It stops at the first command that fails, as a CI step does."""
    (asked, ask), (tell, told) = os.pipe(), os.pipe()
    with tempfile.TemporaryDirectory() as name, os.fdopen(asked) as calls, os.fdopen(told, "w", buffering=1) as codes:
        bridge = Path(name)
        with (bridge / "output").open("w") as output:
            shell = subprocess.Popen(
                ["bash", "-ec", f"bridge={bridge} ask={ask} tell={tell}{_FUNCTIONS}{script}"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(ask, tell),
                env=os.environ | variables,
            )
        os.close(ask)
        os.close(tell)
        for folder in calls:
            arguments, pairs = ((bridge / part).read_text().split("\0")[:-1] for part in ("arguments", "environment"))
            with contextlib.chdir(folder.strip()), mock.patch.dict(os.environ, [pair.split("=", 1) for pair in pairs]):
                result = burnish(*arguments)
            (bridge / "stdout").write_text(result.stdout)
            (bridge / "stderr").write_text(result.stderr)
            codes.write(f"{result.exit_code}\n")
        return shell.wait(), (bridge / "output").read_text()
