"""`jitney chat`, on a terminal and in a pipe."""

import asyncio
import json
import signal
from pathlib import Path

import pytest

from tests.chat import studio
from tests.cli.shell import Shell
from tests.support.waiting import until
from tests.web.rig import TOKENS, secret, web_role

PROMPT = "\x1b[?2004h"
"""Each prompt begins by turning bracketed paste on."""


@pytest.fixture
def shell(gate, tmp_path, sqlite_backend):
    with Shell(tmp_path, Path(studio.__file__).read_text(), sqlite_backend) as shell:
        shell.environment["PROMPT_TOOLKIT_NO_CPR"] = "1"  # No terminal emulator is there to report the cursor.
        yield shell


@pytest.fixture
async def client(gate, tmp_path, sqlite_backend):
    async with studio.app.embedded(tmp_path, **sqlite_backend) as client:
        yield client


class Keyboard:
    def __init__(self, process):
        self._process, self._prompts = process, 0

    async def press(self, keys):
        """At the next prompt."""
        self._prompts += 1
        await until(lambda: self._process.raw.count(PROMPT) >= self._prompts, timeout=60)
        self._process.type(keys)

    async def say(self, line, shown=""):
        await self.press(f"{line}\r")
        await self._process.shows(shown)


async def test_on_a_terminal_it_streams_asks_takes_files_and_stops_at_ctrl_c(shell, client, gate, tmp_path):
    process = shell.start("chat", "--connect", "--skills", "talk", "--user", "ana", terminal=True)
    keys = Keyboard(process)

    await keys.say("write", "A false start")
    assert "✓ find_order" in process.output
    gate("reset").touch()
    await process.shows("Second <img")
    gate("end").touch()
    await process.shows(r"\x1b[2J [bold] thoughts")
    assert "false start" not in process.output.partition("Second <img")[2] and "\x1b[2J" not in process.raw

    await keys.say("shirt", "We have two sizes.\nWhich size?")
    await keys.say("medium", "Which size? Please give")
    await keys.say("small", "Sewing a small one")
    assert "two sizes" not in process.output.partition("Which size?")[2]
    process.type("\x03")
    await process.shows("Sewing a small one\nStopped.")
    assert [task.text for task in await until(lambda: client.tasks(state="cancelled"))] == ["shirt"]

    (tmp_path / "my note.txt").write_text("hello")
    await keys.say("/atach note.txt", "Did you mean /attach?")
    await keys.say("/attach nothing.txt", "nothing.txt")
    await keys.say(r"/attach my\ note.txt", "goes with your next message")
    await keys.say("shout", "Here it is\nSaved downloads/_loud my note.txt")
    assert (tmp_path / "downloads" / "_loud my note.txt").read_text() == "HELLO"

    await keys.say(r"/attach my\ note.txt")
    await keys.say("", "ana said Attached.")

    await keys.say("boss", "This waits for an operator")
    await (await client.reviews.list())[0].approve()
    await process.shows("The boss says True")
    await keys.say("fail", "(bang)")
    await keys.say("log in", "Your password?")
    await keys.say(studio.PASSWORD, "It has 17 characters")
    assert "horse" not in process.output + str(await client.tasks())
    await keys.say("/new")
    await keys.say("never sent\x03/usr is full", "ana said /usr is full in turn 1")
    await keys.press("\x03")
    assert await process.exit_code() == 130
    assert "--conversation chat-" in process.output


async def test_a_yes_that_was_typed_before_the_question_confirms_nothing(shell, gate):
    process = shell.start("chat", terminal=True)
    keys = Keyboard(process)
    await keys.say("Slowly refund $20\ryes", "Thinking")
    process.type("yes\r")
    gate("thought").touch()
    await process.shows("[yes/no]")
    await keys.say("no", "did not confirm")
    await keys.say("Refund $30", "(amount=30)")
    await keys.say("yes", "Paid 30")
    await keys.press("\x04")
    assert await process.exit_code() == 0
    assert gate("paid").read_text() == "30\n"


def test_in_a_pipe_each_line_is_a_message_and_only_replies_are_printed(shell):
    lines = "\ufeffwrite it\r\n\r\n/attach shop.py\nfail\nshirt\nlarge\nshirt"
    done = shell.run("chat", "--skills", "talk", "--user", "ana", "--conversation", "c1", input=lines, code=1)
    assert done.stdout.splitlines() == [
        "ana said write it in turn 1",
        "ana said /attach shop.py in turn 2",
        "Which size?",
        "One large shirt",
        "Which size?",
    ]
    assert r"\x1b[2J [bold] (bang)" in done.stderr and "an agent's own print" in done.stderr
    assert "A question is still open. To go on later, add: --conversation c1" in done.stderr


async def test_over_http_with_a_tenants_token_it_prints_json_and_ctrl_c_cancels(
    shell, client, sqlite_backend, tmp_path
):
    (tmp_path / "note.txt").write_text("hello")
    async with web_role(sqlite_backend, tokens=TOKENS) as url:
        shell.environment["JITNEY_TOKEN"] = secret("acme")
        words = "chat", "--url", url, "--skills", "talk", "--conversation", "c1", "--json"
        done = await asyncio.to_thread(shell.run, *words, "-a", "note.txt", "--to", "out", input="shout\nshirt\n")
        shouted, *chunks, asked = map(json.loads, done.stdout.splitlines())
        assert (tmp_path / shouted["reply"]["saved"][0]).read_text() == "HELLO"
        assert [line["chunk"]["kind"] for line in chunks] == ["text", "review"]
        assert asked["reply"]["question"] == "Which size?"

        process = shell.start(*words, input=b"small\nnever sent\n")
        await process.shows("Sewing a small one")
        process.popen.send_signal(signal.SIGINT)
        assert await process.exit_code() == 130
    [stopped] = await until(lambda: client.tasks(state="cancelled"))
    assert (stopped.text, stopped.tenant, len(await client.tasks())) == ("shirt", "acme", 3)


async def test_a_secret_is_hidden_also_when_its_question_was_left_open(shell, client):
    for user in ("ben", "ana"):
        await (await client.submit("log in", skills="talk", conversation="c1", user=user)).reply(30)
    process = shell.start("chat", "--connect", "--conversation", "c1", "--user", "ana", terminal=True)
    await process.shows("Your password?")
    await Keyboard(process).say(studio.PASSWORD, "It has 17 characters")
    assert "horse" not in process.output + str(await client.tasks())
