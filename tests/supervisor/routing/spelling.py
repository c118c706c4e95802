"""Numbers in words, written without the code that reads them."""

_SMALL = "- one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_SMALL += " eighteen nineteen"
_TENS = "- - twenty thirty forty fifty sixty seventy eighty ninety"


def in_english(number):
    for size, name in [(10**9, "billion"), (10**6, "million"), (1_000, "thousand"), (100, "hundred")]:
        if number >= size:
            count, rest = divmod(number, size)
            tail = f" {'and ' if rest < 100 else ''}{in_english(rest)}" if rest else ""
            return f"{in_english(count)} {name}{tail}"
    if number < 20:
        return _SMALL.split()[number]
    return _TENS.split()[number // 10] + (f"-{in_english(number % 10)}" if number % 10 else "")


def in_chinese(number):
    for size, name in [(10_000, "万"), (1_000, "千"), (100, "百"), (10, "十")]:
        if number >= size:
            count, rest = divmod(number, size)
            tail = ("零" if rest < size // 10 else "") + in_chinese(rest) if rest else ""
            return in_chinese(count) + name + tail
    return "零一二三四五六七八九"[number]
