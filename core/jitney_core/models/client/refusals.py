"""What a server's error means. pydantic-ai sorts the errors that it knows, and the rest are told by their words."""

import re
from dataclasses import dataclass

from pydantic_ai import exceptions

from jitney_core.errors import shorten
from jitney_core.models.client.api_keys import Key

_BASE64 = re.compile(r"(?<=base64,)[\w+/=-]+|[A-Za-z0-9+/]{100,}=*")
_OPTIONS = {
    "temperature": r"temperature",
    "output": r"response_format|json_?schema|text\.format|grammar",
    "tools": r"not support(ed)?\W+(\w+ )?tool|tool[_ ]choice\W+requires|tools\W+(param|\w+ not supported)",
    "max_tokens": r"(use|instead)\W+max_completion_tokens|not supported.*max_completion_tokens",
    "cache": r"cache_control",
    "stream": r"\bstream|ResponseStream",
}
"""What a server may refuse and a request can do without, and how the refusal reads."""


@dataclass(frozen=True, slots=True)
class ServerError:
    error: Exception
    status: int | None
    said: str
    """The status and the server's message, without the key."""

    @classmethod
    def of(cls, error: Exception, key: Key) -> "ServerError":
        status = getattr(error, "status_code", None)
        said = f"HTTP {status}: {_field(error, 'message') or getattr(error, 'body', None)}" if status else str(error)
        said = _BASE64.sub("…", said)  # A server may quote a file's bytes, which must stay out of the journal.
        return cls(error, status, shorten(" ".join(key.mask(said).split()), 500).rstrip("."))

    @property
    def is_bad_key(self) -> bool:
        if self.status == 403:  # Mostly a region, a quota or a model that this key may not use.
            return self._says(
                r"(invalid|incorrect|expired|bad)\W+(api\W?)?(key|token)|(key|token)[\w ]* (invalid|expired)"
            )
        return self.status == 401 or isinstance(self.error, exceptions.ModelAuthenticationError)

    @property
    def is_filtered(self) -> bool:
        code = _field(self.error, "code")
        if code in ("content_filter", "content_policy_violation", "invalid_prompt", "data_inspection_failed"):
            return True
        words = r"content (management policy|filtering policy|exists risk)|flagged"
        return isinstance(self.error, exceptions.ContentFilterError) or (
            self.status in (400, 403) and self._says(words)
        )

    @property
    def is_malformed_reply(self) -> bool:
        """The request was sound, and the server could not read what its own model wrote."""
        codes = ("tool_use_failed", "json_validate_failed", "output_parse_failed")
        return _field(self.error, "code") in codes or self._says(r"(error parsing|failed to parse) tool call")

    @property
    def is_too_long(self) -> bool:
        if self.status == 413 or isinstance(self.error, exceptions.ModelContextWindowExceededError):
            return True
        return self.status != 429 and self._says(
            r"context[ _](length|window|size)|prompt is too long|maximum model length"
        )

    @property
    def is_about_reply_limit(self) -> bool:
        return self._is_invalid and self._says(r"max_?(completion_?|output_?|new_)?tokens|maximum tokens")

    @property
    def is_about_reasoning_state(self) -> bool:
        return self._is_invalid and self._says(r"signature|reasoning|thinking\W+block|encrypted.content")

    @property
    def is_about_files(self) -> bool:
        """For a request that had some. llama.cpp says so with a 500, and pydantic-ai before anything is sent."""
        if self.status == 413 or isinstance(self.error, NotImplementedError):
            return True
        may_be = self.status in (400, 404, 415, 422, 500) or isinstance(self.error, exceptions.UserError | RuntimeError)
        words = r"image|vision|multi-?modal|\bpdf|document|\bfile|media.?type|mime|content\S*\W+(type|must be a string)"
        return may_be and self._says(words)

    @property
    def is_about_request(self) -> bool:
        """Other requests to the same model may well succeed."""
        return self._is_invalid and not isinstance(self.error, exceptions.ModelQuotaExceededError)

    @property
    def is_transient(self) -> bool:
        if isinstance(self.error, exceptions.ModelQuotaExceededError):
            return False
        if self.status:
            return self.status in (408, 409, 429, 498) or self.status >= 500  # 498 is Groq's, for no capacity.
        return not isinstance(self.error, exceptions.ModelRequestRejectedError | exceptions.UserError)

    def options_refused(self) -> list[str]:
        if self.status == 403 and self._says(_OPTIONS["stream"]):  # Bedrock has a permission of its own for it.
            return ["stream"]
        return [name for name, words in _OPTIONS.items() if self.status in (400, 422, 500) and self._says(words)]

    @property
    def _is_invalid(self) -> bool:
        return self.status in (400, 422)

    def _says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.said, re.IGNORECASE))


def _field(error: Exception, name: str) -> object:
    """Servers wrap the fields of an error in lists and in other objects."""
    body = getattr(error, "body", None)
    while True:
        match body:
            case [first, *_]:
                body = first
            case {"error": dict() as inner} | {"Error": dict() as inner}:
                body = inner
            case dict():
                return body.get(name) or body.get(name.title()) or (body.get("error") if name == "message" else None)
            case _:
                return None
