import re
from typing import get_args, get_origin

import pytest
import typer
from pydantic import BaseModel

from jitney.cli import cli
from jitney_core.settings import Settings
from tests.docs.pages import PAGES, prose
from tests.support.data import ROOT


def links(page):
    text = re.sub(r"`[^`\n]*`", "code", prose(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target / "README.md" if target.is_dir() else target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - set(links(ROOT / "README.md")) == set()


def commands(command, *words):
    if not hasattr(command, "commands"):
        yield " ".join(words)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, *words, name)


def test_every_command_is_listed():
    cells = " ".join(re.findall(r"^\|([^|]*)", prose(ROOT / "docs/cli.md"), re.MULTILINE))
    assert [name for name in commands(typer.main.get_command(cli)) if not re.search(f"`{name}[ `]", cells)] == []


def tables_in(annotation, name):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield name, annotation
    for inner in get_args(annotation):
        yield from tables_in(inner, f"{name}.NAME" if get_origin(annotation) is dict else name)


def keys_of(model, table=""):
    for key, field in model.model_fields.items():
        inner = list(tables_in(field.annotation, f"{table}.{key}".lstrip(".")))
        if not inner:
            yield table, key
        for name, section in inner:
            yield from keys_of(section, name)


def test_every_setting_is_listed_and_no_other():
    reference = prose(ROOT / "docs/settings.md").split("## Reference")[1].split("\n## ")[0]
    listed = {("", key) for key in re.findall(r"^\| `(\w+)`", reference, re.MULTILINE)}
    for table, keys in re.findall(r"^\| `\[([\w.]+)\]` \|([^|]*)", reference, re.MULTILINE):
        listed |= {(table, key) for key in re.findall(r"`(\w+)`", keys)}
    assert listed == set(keys_of(Settings))
