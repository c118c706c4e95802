"""Runs `jitney` as a user does: a real process, in a pipe or on a terminal."""

import fcntl
import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.waiting import until

JITNEY = str(Path(sys.executable).with_name("jitney"))

APP = """
import asyncio
from pathlib import Path

from jitney import App, Context, Fail, Plan

app = App("shop")


@app.agent(skills={"echo": 1})
async def echo(ctx: Context, word: str = "") -> str:
    print("an agent's own print")
    if word == "boom":
        raise Fail("It went off.", code="bang")
    return word or ctx.task.text


@app.agent(skills={"hold": 1}, capacity=8)
async def holder() -> str:
    Path("started").touch()
    while not Path("go").exists():
        await asyncio.sleep(0.02)
    return "released"


@app.agent(skills={"ask": 1})
async def asker(ctx: Context) -> int:
    return 2 * await ctx.ask("How many?", returns=int)


@app.tool(needs_approval="amount > 100")
def pay(amount: int) -> str:
    with open("paid", "a") as paid:
        print(amount, file=paid)
    return f"paid {amount}"


@app.playbook
def refund(plan: Plan, amount: int):
    return plan.step("tell", skills="echo", input={"word": plan.step("pay", tool=pay, input={"amount": amount})})


@app.playbook
def refund_both(plan: Plan):
    return plan.step("pay", tool=pay, each=[200, 300], input={"amount": plan.item})
"""


class Shell(ExitStack):
    def __init__(self, folder, app, settings=None):
        super().__init__()
        self.folder = folder
        (folder / "shop.py").write_text(app)
        (folder / "jitney.toml").write_text('app = "shop.py"\n')
        inherited = {
            name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "FORCE_COLOR")
        }
        self.environment = inherited | {"TERM": "xterm"}
        self.environment |= {f"JITNEY_{name.upper()}": str(value) for name, value in (settings or {}).items()}

    def run(self, *words, code=0, input=""):
        done = subprocess.run(
            [JITNEY, *words], cwd=self.folder, env=self.environment, input=input, capture_output=True, text=True
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def start(self, *words, terminal=False, input=b""):
        process = Process([JITNEY, *words], self.folder, self.environment, terminal, input)
        self.callback(process.close)
        return process


def _come_to_the_foreground():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    _take_ctrl_c()


def _take_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Tests that run as a script's background job inherit SIG_IGN.


class Process:
    """One that runs beside the test. `output` is stdout and stderr together."""

    def __init__(self, command, folder, environment, terminal, input=b""):
        self._ours, theirs = pty.openpty() if terminal else os.pipe()
        if terminal:
            termios.tcsetwinsize(theirs, (24, 100))
        self.popen = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=theirs if terminal else subprocess.PIPE if input else subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=_come_to_the_foreground if terminal else _take_ctrl_c,
        )
        if input:
            with self.popen.stdin as stdin:
                stdin.write(input)
        os.close(theirs)
        os.set_blocking(self._ours, False)
        self._received = b""

    @property
    def raw(self):
        with suppress(OSError):
            while data := os.read(self._ours, 65_536):
                self._received += data
        return self._received.decode(errors="replace")

    @property
    def output(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.raw)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    async def shows(self, text, times=1):
        def has_shown():
            alive = self.popen.poll() is None
            shown = self.output.count(text) >= times
            assert shown or alive, self.output
            return shown

        await until(has_shown, timeout=60)

    async def exit_code(self):
        await until(lambda: self.raw is not None and self.popen.poll() is not None, timeout=60)
        assert "Traceback" not in self.output, self.output
        return self.popen.returncode

    def close(self):
        self.popen.kill()
        self.popen.wait()
        print(self.output[-4000:])  # pytest shows it if the test fails.
        os.close(self._ours)
