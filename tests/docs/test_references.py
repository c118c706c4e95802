import re

import pytest

import jitney
from tests.compatibility.surface import commands, settings
from tests.docs.pages import PAGES, blocks, prose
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


def test_every_command_is_listed():
    cells = " ".join(re.findall(r"^\|([^|]*)", prose(ROOT / "docs/cli.md"), re.MULTILINE))
    assert [name for name, _ in commands() if not re.search(f"`{name}[ `]", cells)] == []


def test_every_setting_is_listed_and_no_other():
    reference = prose(ROOT / "docs/settings.md").split("## Reference")[1].split("\n## ")[0]
    listed = {("", key) for key in re.findall(r"^\| `(\w+)`", reference, re.MULTILINE)}
    for table, keys in re.findall(r"^\| `\[([\w.]+)\]` \|([^|]*)", reference, re.MULTILINE):
        listed |= {(table, key) for key in re.findall(r"`(\w+)`", keys)}
    assert listed == set(settings())


def test_the_page_on_the_client_names_everything_public():
    page = (ROOT / "docs/client.md").read_text()
    methods = [name for kind in (jitney.App, jitney.Client, jitney.Task, jitney.Review) for name in vars(kind)]
    assert [it for it in jitney.__all__ + methods if it[0] != "_" and not re.search(rf"[`.]{it}\b", page)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_command_and_flag_that_a_page_shows_exists(page):
    flags = {words: {flag for it in command.params for flag in it.opts} for words, command in commands()}
    typed = re.findall(r"`jitney ([^`]+)`", prose(page))
    typed += re.findall(
        r"(?:^| )jitney ([^#&|\n]+)", "".join(blocks(page, "console") + blocks(page, "sh")), re.MULTILINE
    )
    for line in typed:
        words = line.split()
        fitting = [name for name in flags if name.split() == words[: len(name.split())]]
        fitting = fitting or [name for name in flags if name.split()[0] == words[0]]
        assert fitting or words[0].startswith("--"), line
        known = {"--help", "--install-completion"}.union(*(flags[name] for name in fitting))
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", line)) <= known, line
