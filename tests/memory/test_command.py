import json
import random
import sys
import zlib

import msgspec
import pytest

from jitney.cli.files import opening
from jitney.cli.memory.chunks import CHUNK_CHARACTERS, chunks_of
from jitney.cli.memory.files import Defaults, read_export, read_memories, read_paths
from jitney_core.errors import InputError
from tests.cli.files.samples import xlsx, zipped
from tests.cli.shell import APP, Shell
from tests.memory.rig import running, texts

PLAIN = Defaults(None, "", None)
HANDBOOK = """---
title: Handbook
---
# Shop

## Refunds ##
Refunds take five days, café included.

```sh
# not a heading
```

Hours
-----
We close on Sundays.

## Dogs are welcome
"""
SECTIONS = [
    "Shop > Refunds\nRefunds take five days, café included.\n\n```sh\n# not a heading\n```",
    "Shop > Hours\nWe close on Sundays.",
    "Shop\nDogs are welcome",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_document_is_read_by_section_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "Handbook.MD").write_text(HANDBOOK, encoding, newline="\r\n")
    assert texts(read_memories(path, PLAIN)) == SECTIONS


def test_chunks_are_bounded_and_lose_no_text():
    chance = random.Random(0)
    for _ in range(50):
        text = "".join(chance.choices(["word ", "End. ", "\n", "\n\n", "字" * 700, "x" * 1_500, "。"], k=200))
        chunks = [chunk.text for chunk in chunks_of(text)]
        assert "".join("".join(chunks).split()) == "".join(text.split())
        assert all(0 < len(chunk) <= CHUNK_CHARACTERS for chunk in chunks)


@pytest.mark.parametrize(
    ("name", "content", "text", "metadata"),
    [
        ("a.csv", "Text;Speaker;Order\r\nIt broke;Ana;007\r\n", "It broke", {"order": "007"}),
        ("a.jsonl", '{"content": "It broke", "metadata": {"n": 1}, "id": 7}\n\n', "It broke", {"n": 1, "id": 7}),
        (
            "a.csv",
            "question,answer\nOpen?,Yes\n",
            "question: Open?\nanswer: Yes",
            {"question": "Open?", "answer": "Yes"},
        ),
    ],
)
def test_a_record_keeps_its_other_columns_as_metadata(tmp_path, name, content, text, metadata):
    (path := tmp_path / name).write_text(content)
    assert [(it.text, it.metadata) for it in read_memories(path, PLAIN)] == [(text, metadata)]


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.csv", b"text,at\nfine,2024-01-01\nbad,yesterday\n", "line 3.*ISO 8601"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "b", "kind": "gossip"}\n', "line 2.*one of: fact"),
        ("a.csv", b"text,at\nhm,01/02/2024\n", "--date-order"),
        ("a.csv", b"text,at\nhm,March 2024\n", "ISO 8601"),
        ("a.md", b" \n", "has no text"),
        ("a.pdf", b"%PDF-1.4\n1 0 obj\n", "cannot be read"),
        ("a.txt", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "is not text"),
    ],
)
def test_a_bad_file_is_refused_with_its_fault(tmp_path, name, content, complaint):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=complaint):
        read_memories(path, PLAIN)


@pytest.mark.parametrize("at", ["2024-03-15", "15/03/2024", "3/15/2024", "2024/03/15", "15 Mar 2024", "1710460800"])
def test_a_date_with_one_reading_is_understood(tmp_path, at):
    (path := tmp_path / "a.csv").write_text(f"text,at\nIt broke,{at}\n")
    assert read_memories(path, PLAIN)[0].at.isoformat() == "2024-03-15T00:00:00+00:00"


def test_a_folder_gives_its_documents_and_records_and_names_all_else(tmp_path):
    files = {"a.md": "Open.", "deep/b.csv": "text\nShut.", "logo.png": "", ".git/c.txt": "Secret.", "scan.pdf": "%PDF"}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    found = read_paths([tmp_path], PLAIN)
    assert texts(found.memories) == ["Open.", "Shut."]
    assert [line.split()[0] for line in found.passed_over] == [
        str(tmp_path / it) for it in (".git", "logo.png", "scan.pdf")
    ]


def pdf_of(text):
    page = "/Type /Page /Parent 2 0 R /MediaBox [0 0 300 99] /Contents 4 0 R"
    font = "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Courier >> >> >>"
    drawn = f"BT /F 9 Tf 9 50 Td ({text}) Tj ET"
    bodies = ["<< /Type /Catalog /Pages 2 0 R >>", "<< /Type /Pages /Count 1 /Kids [3 0 R] >>", f"<< {page} {font} >>"]
    drawn = zlib.compress(drawn.encode()).hex()
    bodies.append(f"<< /Length {len(drawn)} /Filter [/ASCIIHexDecode /FlateDecode] >>\nstream\n{drawn}\nendstream")
    objects = "".join(f"{number} 0 obj\n{body}\nendobj\n" for number, body in enumerate(bodies, start=1))
    return f"%PDF-1.4\n{objects}trailer\n<< /Root 1 0 R >>\n%%EOF\n".encode()


def docx_of(text):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    body = f"<w:body><w:p><w:r><w:rPr><w:b/></w:rPr><w:t>{text}</w:t></w:r></w:p></w:body>"
    return zipped({"word/document.xml": f'<w:document xmlns:w="{space}">{body}</w:document>'})


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.pdf", pdf_of),
        ("a.docx", docx_of),
        ("a.HTML", lambda text: f"<script>track()</script><p><b>{text}</b></p>".encode("utf-16")),
        ("a.xlsx", lambda text: xlsx(["Text"], [text])),
    ],
)
def test_a_file_from_an_office_gives_its_text(tmp_path, name, make):
    (path := tmp_path / name).write_bytes(make("We close on Sundays."))
    assert texts(read_memories(path, PLAIN)) == ["We close on Sundays."]


def test_a_pdf_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "FILE_BYTES", 2**20)
    (path := tmp_path / "a.pdf").write_bytes(pdf_of(" " * 2**21))
    with pytest.raises(InputError, match="unpacks to over 1 MiB"):
        read_memories(path, PLAIN)


def test_typesetting_does_not_hide_words_from_a_search(tmp_path):
    (path := tmp_path / "a.html").write_text("<p>30&nbsp;days to &#xfb01;le a re&shy;fund</p>")
    assert texts(read_memories(path, PLAIN)) == ["30 days to file a refund"]


@pytest.mark.parametrize("encoding", ["iso-8859-2", "utf-8"])
def test_a_page_is_read_in_the_encoding_that_it_declares_unless_it_is_utf_8(tmp_path, encoding):
    (path := tmp_path / "a.html").write_text('<meta charset="iso-8859-2"><p>żądanie</p>', encoding)
    assert texts(read_memories(path, PLAIN)) == ["żądanie"]


def test_a_missing_extra_is_named_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "markitdown", None)
    (path := tmp_path / "a.pdf").write_bytes(pdf_of("Hello"))
    with pytest.raises(InputError, match=r"pip install 'jitney\[documents\]'"):
        read_memories(path, PLAIN)


@pytest.mark.parametrize("header", ["| Part | Price |\n|---|---|", "|  |  |\n|---|---|\n| Part | Price |"])
def test_each_part_of_a_long_table_has_its_header(header):
    rows = [f"| écrou {number} | {number}.50 |" for number in range(3_000)]
    first, *parts, last = [
        it.text for it in chunks_of("\n".join(["# Prices", "Net.", "", header, *rows, "", "Ask us."]))
    ]
    assert (first, last) == ("Prices\nNet.", "Prices\nAsk us.")
    assert all(part.startswith("Prices\n| Part | Price |\n|---|---|\n") for part in parts)
    assert [line for part in parts for line in part.splitlines()[3:]] == rows


def test_metadata_has_the_type_of_its_whole_column(tmp_path):
    (path := tmp_path / "a.csv").write_text("text;year;price;open;shop\na;2024;1.250;TRUE;007\nb;2025;0,5;false;7\n")
    assert [it.metadata for it in read_memories(path, PLAIN)] == [
        {"year": 2024, "price": 1250, "open": True, "shop": "007"},
        {"year": 2025, "price": 0.5, "open": False, "shop": "7"},
    ]


async def test_an_export_comes_back_with_its_history_even_if_imported_twice(sqlite_backend, tmp_path):
    async def contents(rig):
        stored = await rig.curator.everything(None, None)
        return [msgspec.structs.replace(it, id="", number=0, superseded_by=bool(it.superseded_by)) for it in stored]

    async with running(sqlite_backend) as old, running({**sqlite_backend, "namespace": "new"}) as new:
        await old.memory.remember("=1+1", tenant="t", kind="lesson", confidence=0.3, metadata={"Mixed Case": [None]})
        for text, key in (("Rome", "city"), ("Oslo", "city"), ("red", "colour"), ("blue", "colour")):
            last = await old.memory.remember(text, key=key, source="Ana")
        await old.memory.forget(last)
        (path := tmp_path / "all.json").write_bytes(msgspec.json.encode(await old.curator.everything(None, None)))
        for _ in range(2):
            assert [ids async for ids in new.curator.remember_all(read_export(path, None))]
            assert await contents(new) == await contents(old)
        assert texts(await new.memory.recall("anything")) == ["Oslo"]


@pytest.mark.slow
def test_the_command_adds_searches_audits_moves_and_forgets_with_no_crew_running(tmp_path):
    with Shell(tmp_path, APP) as shell:
        (tmp_path / "shop.md").write_text(HANDBOOK)
        assert shell.run("memory", "add", "shop.md").stdout == "Remembered 3 memories.\n"
        (tmp_path / "shop.md").write_text(HANDBOOK.replace("five", "ten").replace("## Dogs are welcome", ""))
        assert shell.json("memory", "add", "shop.md") == {"remembered": 2, "forgotten": 1}
        found = shell.run("memory", "search", "money back", "-k", "1").stdout
        assert "ten days" in found and "shop.md" in found and "vector +" in found
        assert "five days" in shell.run("memory", "audit").stdout
        assert "that much support" in shell.run("memory", "search", "money back", "--corroborated", "2").stderr
        shell.run("memory", "forbid", "law.pdf")
        assert "law.pdf" in shell.run("memory", "invented").stdout
        assert shell.json("memory", "allow", "LAW.pdf") == {"removed": 1}
        exported = shell.run("memory", "export").stdout
        assert [json.loads(line)["kind"] for line in exported.splitlines()] == ["document"] * 3
        assert shell.json("memory", "import", "-", "--tenant", "copy", input=exported) == {"remembered": 3}
        assert "not empty" in shell.run("memory", "forget", "--tenant", "", code=2).stderr
        assert shell.json("memory", "forget", "--tenant", "copy") == {"forgotten": 3}
