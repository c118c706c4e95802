"""What the name of a source refers to: a document, and perhaps a part of it."""

import re
from typing import NamedTuple

from jitney_core.services.citations import folded

_PART = re.compile(
    r"[ ,:(-]+(?:section|clause|article|chapter|paragraph|part|page|chunk|p\.) ?(?=[\d ])"
    r"|[ ,]*[#§]+ ?"
    r"|[ ,]*(?=第.{1,8}[条章节款页])"
    r"|(?:(?<=\.\w\w)|(?<=\.\w{3})|(?<=\.\w{4}))(?:, |: ?)"  # After the name of a file.
)
FILE_SUFFIX = re.compile(r"\.(?:pdf|docx?|odt|rtf|md|mdx|markdown|te?xt|rst|x?html?|[ct]sv|xlsx?|jsonl?|pptx?|eml)$")
_COPY_MARK = re.compile(
    r"^copy of |(?:[ _-]{0,3}(?:\(\d+\)|\(?copy\)?(?: \d+)?|副本)|[ _-](?:v\d+(?:\.\d+)*|final|draft)){1,9}$"
)
_SAME_PAGE = re.compile(r"^https?://(?:www\.)?|/?(?:[?&]utm_\w+=[^&]*)+$|/$")


class Reference(NamedTuple):
    document: str
    part: str


def reference_in(name: str) -> Reference:
    """As "policy.md" and "4.2" of "Policy.md, section 4.2"."""
    document, *part = _PART.split(name := folded(name), maxsplit=1)
    return Reference(document, "".join(part).strip(" .)")) if document else Reference(name, "")


def origin_of(name: str) -> str:
    """The same for the parts, formats, versions and copies of one document. Taking two for one only asks for more."""
    document = reference_in(name).document
    if FILE_SUFFIX.search(document) and "://" not in document:
        document = re.split(r"[/\\]", document)[-1]
    document = _SAME_PAGE.sub("", document)
    return _COPY_MARK.sub("", FILE_SUFFIX.sub("", document)) or document
