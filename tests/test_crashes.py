import json
import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent


def test_killed_cycles_resume_to_the_same_end_without_paying_again():
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS)]))
    command = [sys.executable, TESTS.parent / "eval/crashes/kills.py", "--cycles", "4"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["kills"] >= 4
