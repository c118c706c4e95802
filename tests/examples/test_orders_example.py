import subprocess
import sys

from tests.support.data import ROOT


def test_the_examples_own_tests_pass_as_a_user_runs_them():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_orders.py"]
    run = subprocess.run(command, cwd=ROOT / "examples" / "orders", capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stdout + run.stderr
