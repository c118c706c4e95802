import io
import json
import logging
import os
import sys
from contextlib import redirect_stderr

import pytest
import structlog

from jitney_core.process import logs

log = structlog.get_logger()


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def untouched_logging(monkeypatch):
    before, was_configured, level = structlog.get_config(), structlog.is_configured(), logging.root.level
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(os, "environ", {"NO_COLOR": "1"})
    structlog.reset_defaults()
    yield
    structlog.reset_defaults()
    if was_configured:
        structlog.configure(**before)
    logging.root.setLevel(level)
    logging.captureWarnings(False)


def test_a_pipe_gets_json_lines_with_the_bound_context(capsys):
    logs.configure("info")
    with structlog.contextvars.bound_contextvars(task="t1"):
        log.debug("hidden")
        log.info("ours", step="a")
        logging.getLogger("library").warning("theirs: %s", "100%")
        logging.getLogger("aiokafka.cluster").error("noise")
    out, err = capsys.readouterr()
    lines = [json.loads(line) for line in err.splitlines()]
    assert [(line["level"], line["event"], line["task"]) for line in lines] == [
        ("info", "ours", "t1"),
        ("warning", "theirs: 100%", "t1"),
    ]
    assert out == ""


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_no_text_can_control_the_terminal(stream):
    text = "café\x1b[2J\x9b1m\r\x07\u202e"
    with redirect_stderr(stream()):
        logs.configure("info")
        log.error(f"{text}\nforged", **{text: text}, exc_info=ValueError(text))
        written = sys.stderr.getvalue()
    assert "ValueError: caf" in written and "\nforged" not in written
    assert written.replace("\n", "").isprintable()


def test_lines_go_to_whatever_stderr_is_now():
    with redirect_stderr(Terminal()):
        logs.configure("info")
    with redirect_stderr(io.StringIO()) as display:
        log.info("Started", task="t1")
    assert display.getvalue().endswith(" info    Started task='t1'\n")


def test_as_a_library_only_trouble_is_shown_and_never_on_stdout(capsys):
    logs.configure_default()
    log.info("fine")
    log.warning("trouble")
    out, err = capsys.readouterr()
    assert (out, json.loads(err)["event"], logging.root.level) == ("", "trouble", logging.WARNING)


def test_a_host_keeps_its_own_configuration(capsys):
    structlog.configure(processors=[lambda *_: "the host's format"])
    logs.configure_default()
    log.info("fine")
    assert capsys.readouterr().out == "the host's format\n"


def test_only_a_valid_traceparent_has_a_trace_id():
    trace, span = "ab" * 16, "cd" * 8
    assert logs.trace_id(f"00-{trace}-{span}-01") == trace
    assert {logs.trace_id(text) for text in ("", "a-b-c-d", f"00-{'0' * 32}-{span}-01", f"ff-{trace}-{span}-01")} == {
        ""
    }
