"""Markdown tables, printed a row at a time."""


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def head(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|", flush=True)
