"""The text of a document, as Markdown."""

import io
import logging
from pathlib import Path
from typing import Any

from jitney.cli.files.opening import as_text, read_bytes, suffix_of
from jitney_core.errors import InputError, shorten

_WEB_PAGES = (".html", ".htm", ".xhtml")
_CONVERTED = (".pdf", ".docx", *_WEB_PAGES)
_UNSUPPORTED = (".doc", ".odt", ".rtf", ".pptx")
# Marks of emphasis and backslashes would stand between the words that a search looks for.
_PLAINLY: dict[str, Any] = {"strip": ["b", "strong", "i", "em"], "escape_underscores": False, "escape_asterisks": False}
DOCUMENT_SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst", *_CONVERTED)


def read_document(path: Path, encoding: str | None) -> str:
    suffix = suffix_of(path)
    if suffix in _UNSUPPORTED:
        raise InputError(f"{path} cannot be read as it is. Save it as .docx, PDF, Markdown or text.")
    data = read_bytes(path)
    if suffix not in _CONVERTED:
        return as_text(data, str(path), encoding)
    try:
        from markitdown import StreamInfo
        from markitdown.converters import DocxConverter, HtmlConverter, PdfConverter
    except ImportError:
        raise InputError(f"{path} needs the documents extra: pip install 'jitney[documents]'") from None
    logging.getLogger("pdfminer").setLevel(logging.ERROR)  # It warns of each odd font and colour.
    page = as_text(data, str(path), encoding) if suffix in _WEB_PAGES else None
    try:
        if page is not None:
            return HtmlConverter().convert_string(page, **_PLAINLY).markdown
        converter = PdfConverter if suffix == ".pdf" else DocxConverter
        return converter().convert(io.BytesIO(data), StreamInfo(extension=suffix), **_PLAINLY).markdown
    except Exception as error:  # Each of markitdown's parsers raises exceptions of its own.
        reason = shorten(str(error), 200) or type(error).__name__
        raise InputError(f"{path} cannot be read ({reason}). Is it damaged, or locked with a password?") from None
