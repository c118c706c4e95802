import re
import subprocess
import sys
from pathlib import Path

import jitney

PAGE = (Path(__file__).parents[2] / "docs" / "client.md").read_text()


def test_the_opening_program_prints_what_the_page_says(tmp_path):
    program, output = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", PAGE, re.DOTALL).groups()
    (tmp_path / "example.py").write_text(program)
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr, done.returncode) == (output, "", 0)


def test_the_page_names_everything_public():
    methods = [name for kind in (jitney.App, jitney.Client, jitney.Task, jitney.Review) for name in vars(kind)]
    missing = [name for name in jitney.__all__ + methods if name[0] != "_" and not re.search(rf"[`.]{name}\b", PAGE)]
    assert missing == []
