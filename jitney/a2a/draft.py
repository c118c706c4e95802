"""Several growing texts, such as those of a task's steps or of its artifacts, shown to a reader as one."""

_BETWEEN = "\n\n"


class Draft:
    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {}
        self._unshown: list[str] = []
        self._is_rewritten = False

    def __str__(self) -> str:
        return _BETWEEN.join(map("".join, self._texts.values()))

    def append(self, key: str, text: str) -> None:
        if not text:
            return
        if key not in self._texts:
            self._unshown += [_BETWEEN] if self._texts else []
        elif key != next(reversed(self._texts)):
            self._is_rewritten = True
        self._texts.setdefault(key, []).append(text)
        self._unshown.append(text)

    def replace(self, key: str, text: str) -> None:
        if text.startswith(before := "".join(self._texts.get(key, ()))):
            self.append(key, text[len(before) :])
            return
        self._texts[key], self._is_rewritten = [text], True
        if not text:
            del self._texts[key]

    def take(self) -> tuple[bool, str]:
        """Whether the reader must clear what it has, and what it must then add."""
        news = (True, str(self)) if self._is_rewritten else (False, "".join(self._unshown))
        self._unshown, self._is_rewritten = [], False
        return news
