"""The text of a document, as Markdown."""

import io
import logging
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any
from unicodedata import normalize

from jitney.cli.files import opening
from jitney.cli.files.opening import as_text, check_size, read_bytes, suffix_of
from jitney_core.errors import InputError, shorten

_WEB_PAGES = (".html", ".htm", ".xhtml")
_CONVERTED = (".pdf", ".docx", *_WEB_PAGES)
_UNSUPPORTED = (".doc", ".odt", ".rtf", ".pptx")
# Marks of emphasis and backslashes would stand between the words that a search looks for.
_PLAINLY: dict[str, Any] = {"strip": ["b", "strong", "i", "em"], "escape_underscores": False, "escape_asterisks": False}
# So would the no-break spaces, soft hyphens and ligatures of typesetting.
_TYPESETTING = str.maketrans({"\xad": ""} | {it: normalize("NFKC", it) for it in "\xa0\u202fﬀﬁﬂﬃﬄ"})
DOCUMENT_SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst", *_CONVERTED)


def read_document(path: Path, encoding: str | None) -> str:
    suffix = suffix_of(path)
    if suffix in _UNSUPPORTED:
        raise InputError(f"{path} cannot be read as it is. Save it as .docx, PDF, Markdown or text.")
    data = read_bytes(path)
    text = _converted(data, path, encoding) if suffix in _CONVERTED else as_text(data, str(path), encoding)
    return text.translate(_TYPESETTING)


def _converted(data: bytes, path: Path, encoding: str | None) -> str:
    from unittest.mock import patch

    try:
        from markitdown import ResourceLimitExceeded, StreamInfo
        from markitdown.converters import DocxConverter, HtmlConverter, PdfConverter
    except ImportError:
        raise InputError(f"{path} needs the documents extra: pip install 'jitney[documents]'") from None
    logging.getLogger("pdfminer").setLevel(logging.ERROR)  # It warns of each odd font and colour.
    suffix, inflater = suffix_of(path), _Inflater(path)
    page = as_text(data, str(path), encoding or _declared_encoding(data)) if suffix in _WEB_PAGES else None
    try:
        if page is not None:
            return HtmlConverter().convert_string(page, **_PLAINLY).markdown
        converter = PdfConverter if suffix == ".pdf" else DocxConverter
        with patch("pdfminer.pdftypes.zlib", inflater):  # pdfminer has no setting that limits what it unpacks.
            return converter().convert(io.BytesIO(data), StreamInfo(extension=suffix), **_PLAINLY).markdown
    except ResourceLimitExceeded as error:
        raise InputError(f"{path} has too much text ({error}). Split it.") from None
    except Exception as error:  # Each of markitdown's parsers raises exceptions of its own.
        inflater.check()
        reason = shorten(str(error), 200) or type(error).__name__
        raise InputError(f"{path} cannot be read ({reason}). Is it damaged, or locked with a password?") from None


def _declared_encoding(page: bytes) -> str | None:
    """What the page says of itself. A page that was saved again as UTF-8 often keeps its old declaration."""
    from bs4.dammit import EncodingDetector

    with suppress(UnicodeError):
        page.decode()
        return None
    with suppress(UnicodeError, LookupError):
        declared = EncodingDetector.find_declared_encoding(page, is_html=True) or ""
        page.decode(declared)
        return "cp1252" if declared == "iso-8859-1" else declared  # As browsers read it.
    return None


class _Inflater:
    """Stands in for `zlib`, and stops once the streams of one PDF have unpacked to the limit."""

    error, decompressobj = zlib.error, staticmethod(zlib.decompressobj)

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen: set[int] = set()
        self._bytes = 0

    def decompress(self, data: bytes) -> bytes:
        self.check()
        is_new = hash(data) not in self._seen  # markitdown reads the file twice.
        self._seen.add(hash(data))
        unpacked = zlib.decompressobj().decompress(data, opening.FILE_BYTES + 1)
        self._bytes += len(unpacked) * is_new
        self.check()
        return unpacked

    def check(self) -> None:
        check_size(self._bytes, f"{self._path} unpacks to")
