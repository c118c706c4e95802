"""The signs, codes and names of currencies. Each stands for the ISO 4217 codes that it could mean."""

import re
from collections.abc import Set

from jitney_core.text.numerals import any_of

Codes = frozenset[str]

_ISO = """aed afn all amd ang aoa ars aud awg azn bam bbd bdt bgn bhd bif bmd bnd bob brl bsd btn bwp byn bzd cad cdf
chf clp cny cop crc cup cve czk djf dkk dop dzd egp ern etb eur fjd fkp gbp gel ghs gip gmd gnf gtq gyd hkd hnl htg huf
idr ils inr iqd irr isk jmd jod jpy kes kgs khr kmf kpw krw kwd kyd kzt lak lbp lkr lrd lsl lyd mad mdl mga mkd mmk mnt
mop mru mur mvr mwk mxn myr mzn nad ngn nio nok npr nzd omr pab pen pgk php pkr pln pyg qar ron rsd rub rwf sar sbd scr
sdg sek sgd shp sle sos srd ssp stn syp szl thb tjs tmt tnd top try ttd twd tzs uah ugx usd uyu uzs ves vnd vuv wst xaf
xcd xof xpf yer zar zmw zwg btc eth usdt usdc"""
_ALSO_WORDS = {"all", "bam", "bob", "cop", "cup", "gel", "kgs", "mad", "mop", "pen", "ron", "rub", "sos", "top", "try"}

# An underscore stands for a space, and a name may take a plural s.
_NAMES = {
    "USD CAD AUD NZD SGD HKD TWD MXN": "$ dollar buck",
    "USD": "us$ us_$ us_dollar u.s._dollar american_dollar 美元 美金",
    "CAD": "c$ ca$ can$ cdn canadian canadian_dollar 加元 加币",
    "AUD": "a$ au$ au australian australian_dollar 澳元 澳币",
    "NZD": "nz$ nz new_zealand_dollar",
    "SGD": "s$ singapore_dollar 新元 新币",
    "HKD": "hk$ hk hong_kong_dollar 港元 港币",
    "TWD": "nt$ 台币 新台币",
    "MXN": "mx$ mexican_peso",
    "BRL": "r$ real reais",
    "EUR": "€ euro 欧元",
    "GBP": "£ pound quid sterling 英镑",
    "CNY JPY": "¥",
    "CNY": "元 圆 块 块钱 人民币 rmb yuan renminbi",
    "JPY": "円 yen 日元 日币",
    "INR": "₹",
    "INR PKR LKR NPR": "₨ rs rs. rupee 卢比",
    "KRW": "₩ won 원 韩元",
    "CHF XAF XOF": "fr fr. franc franken 法郎",
    "SEK NOK DKK ISK": "kr kr. krona kronor krone kroner",
    "MXN ARS CLP COP PHP": "peso",
    "PHP": "₱",
    "PLN": "zł zl zloty złoty",
    "CZK": "kč koruna",
    "HUF": "ft forint",
    "RUB": "₽ ruble rouble руб рублей 卢布",
    "UAH": "₴ hryvnia",
    "TRY": "₺ tl lira",
    "ILS": "₪ shekel",
    "THB": "฿ baht 泰铢",
    "VND": "₫ dong",
    "IDR": "rp rupiah",
    "MYR": "rm ringgit",
    "NGN": "₦ naira",
    "ZAR": "rand",
    "AED MAD": "dirham",
    "SAR QAR": "riyal",
    "KWD BHD JOD RSD": "dinar",
    "KES TZS UGX": "ksh shilling",
    "BTC": "₿ bitcoin",
}
_CODES: dict[str, Codes] = {code: frozenset([code.upper()]) for code in _ISO.split()} | {
    name.replace("_", " "): frozenset(codes.split()) for codes, names in _NAMES.items() for name in names.split()
}
_WORDS = [name for name in _CODES if re.match("[a-zа-я]", name) and name[-1] != "$" and name not in _ALSO_WORDS]
_SIGNS = [name for name in _CODES if name not in _WORDS and name not in _ALSO_WORDS]

MARK = (
    rf"(?<![a-z])(?:us \$|[a-z]{{1,3}}\$|(?:{any_of(_WORDS)})s?(?![a-z])|(?-i:{any_of(_ALSO_WORDS).upper()})(?![a-z]))"
    rf"|{any_of(name for name in _SIGNS if not name[0].isascii())}|[$¤֏؋৳៛₠-⃀﷼]"
)
"""A currency beside a number. It is for a pattern that ignores case."""

_HAS_OTHER_USES = re.compile(r"[元圆块円원]|(?:\w\w\.?|buck|pound|real|won|rand|dong|sterling|cad|php|amd|cdn|crc)s?")

SUBUNITS: dict[str, tuple[Codes, int]] = {
    name: (frozenset(codes.split()), power)
    for names, codes, power in [
        ("¢ c cent cents", "USD CAD AUD NZD SGD HKD EUR ZAR", -2),
        ("p pence penny", "GBP", -2),
        ("paise paisa", "INR", -2),
        ("角 毛 毛钱", "CNY", -1),
        ("分 分钱", "CNY", -2),
    ]
    for name in names.split()
}
"""The currencies that have each, and its power of ten."""


def codes_of(mark: str) -> Codes:
    """A mark that is not known stands for itself, and so is like no other currency."""
    mark = mark.lower()
    return _CODES.get(mark) or _CODES.get(mark.removesuffix("s")) or frozenset([mark])


def is_currency(word: str) -> bool:
    """Whether it names a currency even with no number beside it, as "euros" does and "won" does not."""
    word = word.lower()
    known = word in _CODES or word.removesuffix("s") in _CODES
    return known and word not in _ALSO_WORDS and not _HAS_OTHER_USES.fullmatch(word)


def usual(codes: Set[str], text: str) -> Codes:
    """What a sign that several currencies share means where nothing else says."""
    if "USD" in codes:
        return frozenset(["USD"])
    if "CNY" in codes and re.search("[\u4e00-\u9fff]", text) and not re.search("[\u3040-\u30ff]", text):
        return frozenset(["CNY"])
    return frozenset(codes)
