"""A shop's playbooks, and files made as the programs that people use make them."""

import io
import zipfile
from datetime import date, datetime, time
from decimal import Decimal

import openpyxl

from jitney import App, Plan
from jitney.cli.files.signatures import Signatures
from jitney.cli.files.tasks import read_submissions
from jitney.cli.options import Hints
from jitney.cli.submissions import Submission
from jitney_core.plans.manifest import Manifest
from jitney_core.tasks.requests import Request

app = App("shop")


@app.agent
def weigh(kilos: float) -> float:
    return kilos


@app.playbook(examples=["Refund my order"])
def refund(plan: Plan, order: str, amount: float, dry_run: bool = False):
    return plan.step("weigh", skills="weigh", input={"kilos": amount})


@app.playbook
def typed(
    plan: Plan,
    number: float | None = None,
    whole: int | None = None,
    money: Decimal | None = None,
    vat_percent: float | None = None,
    day: date | None = None,
    at: datetime | None = None,
    hour: time | None = None,
    flag: bool | None = None,
    code: str | None = None,
):
    return plan.step("weigh", skills="weigh", input={"kilos": 1})


@app.playbook
def subscribe(plan: Plan, user: str, plan_name: str = "", priority: str = "normal"):
    return plan.step("weigh", skills="weigh", input={"kilos": 1})


def signatures(here="shop"):
    manifest = Manifest("shop", "1", "worker", [it.spec for it in app.agents.values()], list(app.playbooks.values()))
    return Signatures([manifest], here=here)


def submissions(folder, content, playbook="refund", *, name="tasks.csv", known=None, **hints):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_submissions(
        folder / name, Submission(Request(playbook=playbook)), known or signatures(), Hints(**hints)
    )


def parameters(*arguments, **options):
    return [it.request.parameters for it in submissions(*arguments, **options)]


def xlsx(*rows, change=lambda sheet: None):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    change(workbook.active)
    workbook.save(data := io.BytesIO())
    return data.getvalue()


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def ods(*rows):
    """A row is its cells, or its attributes and its cells. A cell is text, or its attributes and what it shows."""

    def cell(given):
        attributes, shown = ('office:value-type="string"', given) if isinstance(given, str) else given
        return f"<table:table-cell {attributes}><text:p>{shown}</text:p></table:table-cell>"

    def row(given):
        attributes, cells = given if isinstance(given, tuple) else ("", given)
        return f"<table:table-row {attributes}>{''.join(map(cell, cells))}</table:table-row>"

    spaces = " ".join(
        f'xmlns:{it}="urn:oasis:names:tc:opendocument:xmlns:{it}:1.0"' for it in ("office", "table", "text")
    )
    table = f'<table:table table:name="Sheet1">{"".join(map(row, rows))}</table:table>'
    body = f"<office:body><office:spreadsheet>{table}</office:spreadsheet></office:body>"
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {spaces}>{body}</office:document-content>",
        }
    )
