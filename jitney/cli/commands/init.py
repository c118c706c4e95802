"""`jitney init`: a small app to start from."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from jitney.cli.exits import explained
from jitney_core.errors import InputError

commands = typer.Typer()

_TEMPLATE = ("app.py", "test_app.py", "tasks.csv", "jitney.toml")


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Default: the working folder.")] = Path(),
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Write a small app, with tests and sample tasks."""
    from jitney.cli.display.text import safe, show, show_json

    with explained(as_json=json):
        written = _write_template(folder)
    if json:
        show_json({"folder": str(folder.absolute()), "files": written})
    else:
        move = "" if folder.samefile(".") else f"cd {shlex.quote(str(folder))} && "
        show(safe(f"Wrote {', '.join(written)}."), safe(f"Next: {move}jitney run", "bold"))


def _write_template(folder: Path) -> list[str]:
    contents = {name: (files("jitney") / "template" / name).read_bytes() for name in _TEMPLATE}
    try:
        if taken := [name for name in contents if (folder / name).exists()]:
            raise InputError(
                f"{folder.absolute()} already has {', '.join(taken)}, so nothing was written. "
                "Name a new folder: jitney init FOLDER"
            )
        if not (folder / ".gitignore").exists():
            contents[".gitignore"] = b".jitney/\n__pycache__/\n"
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write to {folder.absolute()}: {error.strerror}.") from None
    return list(contents)
