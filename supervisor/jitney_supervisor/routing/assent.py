"""Whether a message is a clear yes or a clear no.

It is an allow-list. A message is a yes only if it is made of nothing but the phrases below, so any word that is not
known, a number, a question mark, a trailing-off or an unknown symbol makes it neither. A phrase that is a yes in one
language and a hesitation or a no in another is left out: the Greek "ne", the Polish "no", the Chinese "嗯".
"""

import re
import unicodedata
from collections.abc import Iterable

_LONGEST = 80

_YES = """
yes, yeah, yep, yup, y, sure, ok, okay, confirm, confirmed, i confirm, approve, approved, i approve, i agree, agreed,
correct, that's correct, that is correct, that's right, that is right, go ahead, go for it, do it, please do, proceed,
of course, absolutely, definitely, sounds good, 👍,
是, 是的, 好, 好的, 好啊, 好吧, 行, 可以, 可以的, 对, 对的, 對, 對的, 没错, 沒錯, 没问题, 沒問題, 确认, 確認, 我确认,
我確認, 确定, 確定, 同意, 我同意, 继续, 繼續,
はい, お願いします, 了解です, 네, 예, 좋아요, 확인합니다,
sí, si, claro, vale, de acuerdo, adelante, confirmo, sim, pode ser, sì, va bene, confermo, certo,
oui, d'accord, je confirme, allez-y, ja, jawohl, einverstanden, bestätigt, akkoord,
да, подтверждаю, так, evet, نعم, כן, हाँ, हां, vâng, đồng ý, ใช่
"""
_NO = """
no, nope, nah, n, don't, do not, don't do it, do not do it, not now, no way, reject, i decline,
不, 不是, 不要, 不用, 不用了, 不要了, 不了, 不行, 不可以, 不对, 不對, 不同意, 不确认, 不確認, 否, 别, 別,
いいえ, 아니요, 아니오, não, nao, non, nein, nee, nej, nei, nie, нет, ні, hayır, لا, לא, नहीं, không, tidak, ไม่
"""
_WITHDRAWAL = """
cancel, cancel it, cancel that, stop, never mind, nevermind, forget it,
取消, 算了, 算了吧, キャンセル, 취소, cancelar, annuler, annulla, abbrechen, отмена
"""
_COURTESY = """
please, thanks, thank you, 请, 請, 谢谢, 謝謝, 麻烦了, ありがとう, 감사합니다, por favor, gracias, obrigado, obrigada,
per favore, grazie, merci, s'il vous plaît, bitte, danke, graag, пожалуйста, спасибо
"""
_GAP = re.compile(r"[\s,.!。、\ufe0f]+")
_UNSPACED = re.compile(r"[\u3040-\u9fff]")
_HALF_HEARTED = re.compile(r"\.\.|。。|^(ja ja|yeah,? sure|好好好)\W*$")


def _one_of(*lists: str) -> str:
    phrases = sorted((it.strip() for each in lists for it in each.split(",")), key=len, reverse=True)
    return f"(?:{'|'.join(_patterns(phrases))})"


def _patterns(phrases: Iterable[str]) -> Iterable[str]:
    """Chinese and Japanese put no space after a phrase. Others need one, or "yok" would be "y" and "ok"."""
    return (re.escape(it) + (" ?" if _UNSPACED.match(it) else " ") for it in phrases)


def _made_of(*lists: str) -> re.Pattern[str]:
    # Each phrase is matched once, at its longest, so no text can make the search slow.
    return re.compile(f"(?>{_one_of(_COURTESY)})*(?>{_one_of(*lists)})(?>{_one_of(*lists, _COURTESY)})*")


_IS_YES = re.compile(f"{_made_of(_YES).pattern}|(?>{_one_of(_YES)})+")
_IS_NO = _made_of(_NO, _WITHDRAWAL)
_IS_WITHDRAWAL = _made_of(_WITHDRAWAL)


def is_yes(text: str) -> bool:
    return _is(_IS_YES, text)


def is_no(text: str) -> bool:
    return _is(_IS_NO, text)


def is_withdrawal(text: str) -> bool:
    """Whether it calls the request off. A bare no does not, since it may be the answer to the question."""
    return _is(_IS_WITHDRAWAL, text)


def _is(pattern: re.Pattern[str], text: str) -> bool:
    if len(text) > _LONGEST:
        return False
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'").strip()
    return not _HALF_HEARTED.search(text) and bool(pattern.fullmatch(f"{_GAP.sub(' ', text).strip()} "))
