"""Ten thousand drawn histories in the fleet simulator, each judged by its oracle."""

import subprocess
import sys

from lab.install import REPO

COUNT = 10_000


def run() -> None:
    if subprocess.run([sys.executable, "-m", "tests.sim", str(COUNT)], cwd=REPO).returncode:
        raise SystemExit("Some history ended in a wrong or stuck verdict.")
