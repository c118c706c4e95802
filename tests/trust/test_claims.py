"""How two sentences are judged. The cases are model-written."""

import random

import pytest

from jitney_core.text.agreement import relation
from jitney_core.text.claims import claim_of, claims_in
from jitney_core.text.figures import figures_in, plain

AGREEING = [
    ("Refunds take five days.", "A refund is paid within 5 business days."),
    ("Refunds take two weeks.", "Refunds take 14 days."),
    ("The refund limit is $1,500.", "Refund limit: 1500.00 USD"),
    ("The limit is 2k.", "Our limit is two thousand."),
    ("Acme's account is DE89 3704 0044 0532 0130 00.", "Pay Acme at IBAN DE89370400440532013000."),
    ("The contract ends on March 5, 2025.", "Contract end date: 2025-03-05"),
    ("Order A-1042 costs $20.", "The cost of order A-1042 is 20 dollars."),
    ("Ana lives in Porto.", "Ana now lives in Porto, Portugal."),
    ("We do not ship to Norway.", "We don't ship to Norway any more."),
    ("The fee is 7 euros.", "The fee changed from 5 euros to 7 euros."),
    ("Refunds take 5 days.", "Refunds take no more than 5 days."),
    ("退款需要五天。", "退款在5个工作日内到账。"),
    ("退款上限是1.5万元。", "退款的上限为15000元"),
    ("合同在2025年3月5日到期。", "合同到期日：2025-03-05"),
    ("张三的账号是6222 0212 3456 7890。", "张三收款账号为６２２２０２１２３４５６７８９０"),
    ("张三住在北京。", "张三现在住在北京。"),
    ("The dose is 500mg.", "Dose: 0.5 g"),
    ("The fee is 12,50 €.", "The fee is €12.50."),
    ("The fee is $20 CAD.", "The fee is C$20."),
    ("Ana is 30 years old.", "Ana is aged 30."),
    ("Acme's account is ACC-1234.", "Acme's account is ACC\u20111234, as confirmed by phone."),
    ("Acme's account is DE89370400440532013000.", "Acme's account is de89 3704 0044 0532 0130 00 at Commerzbank."),
    ("Acme's phone is (415) 555-0100.", "Acme's phone is 415 555 0100."),
    ("剂量是5毫克。", "剂量为五毫克。"),
    ("合同在二〇二五年三月五日到期。", "合同在2025年3月5日到期。"),
    ("Returns are accepted within 30 days.", "Customers may return items within 30 days."),
    ("Acme's account is ACC-7781.", "Acme's account is ACC-7781 (verified)."),
]
CONTRADICTING = [
    ("Refunds take five days.", "Refunds take 7 days."),
    ("Refunds take five days.", "Refunds take five weeks."),
    ("Refunds take five days.", "Refunds do not take five days."),
    ("The limit is $500.", "The limit is €500."),
    ("The limit is 500.", "The limit is 5000."),
    ("The balance is 40.", "The balance is -40."),
    ("Acme's account is ACC-1234.", "Acme's account is ACC-1243."),
    ("Acme's account is DE89370400440532013000.", "Acme's new IBAN is DE44500105175407324931."),
    ("Acme's account is ACC-1234.", "Acme's account changed from ACC-1234 to ACC-9999."),
    ("Acme's account is ACC-1234.", "Acme's account is ACC-9999, not ACC-1234."),
    ("Acme's account is ACC-1234.", "Acme's account ACC-1234 is closed."),
    ("Acme's address is pay@acme.example.", "Acme's address is pay@acrne.example."),
    ("The contract ends on March 5, 2025.", "The contract ends on 5 March 2026."),
    ("Order A-1042 costs $20.", "Order A-1042 costs $25."),
    ("Order A-1042 is paid.", "Order A-1042 is not paid."),
    ("It is refunded if it was not used.", "It is not refunded if it was not used."),
    ("Ana likes tea.", "Ana no longer likes tea."),
    ("Ana lives in Porto.", "Ana lives in Lisbon."),
    ("Move 5 from 100 to 200.", "Move 5 from 200 to 100."),
    ("退款需要五天。", "退款需要七天。"),
    ("退款上限是500元。", "退款上限不是500元。"),
    ("退款上限是500元。", "退款上限从500元改为800元。"),
    ("合同在2025年3月5日到期。", "合同在2025年5月3日到期。"),
    ("张三的账号是6222021234567890。", "张三的账号是6222021234567899。"),
    ("这件商品可以退货。", "这件商品不可以退货。"),
    ("张三住在北京。", "张三住在上海。"),
    ("The dose is 500 mg.", "The dose is 500 mcg."),
    ("The timeout is 30 seconds.", "The timeout is 30 minutes."),
    ("The fee is HK$500.", "The fee is US$500."),
    ("Ana's blood type is A+.", "Ana's blood type is A-."),
    ("Acme's account is ACC-1234.", "Acme's account ACC-1234 was frozen."),
    ("Acme's account is ACC-1234.", "Acme's previous account was ACC-1234."),
    ("Acme's account is ACC-1234.", "Acme's account ACC-1234 was replaced by ACC-9999."),
    ("Acme's account is ACC-1234.", "Acme's account is ACC-9999, so do not use any other."),
    ("费用是500港元。", "费用是500日元。"),
    ("每次吃两片。", "每次吃三片。"),
    ("张三的账号是6222021234567890。", "张三的账号6222021234567890已冻结。"),
    ("张三的账号是6222021234567890。", "张三的账号6222021234567890已变更为6222021234567899。"),
    ("退款需要5天。", "退款無法在5天完成。"),
    ("Frozen peas cost $3.", "Frozen peas cost $4."),
    ("Acme's SWIFT account is ACC-7781.", "Pay Acme at ACC-9999."),
    ("The ERP says Acme's account is ACC-7781.", "According to Finance, Acme's account is ACC-9999."),
]
UNRELATED = [
    ("Refunds take five days.", "Shipping takes five days."),
    ("Refunds take five days.", "Shipping takes nine days."),
    ("Refunds take five days.", "Refunds cost $3."),
    ("Refunds take five days.", "Do refunds take five days?"),
    ("The refund limit is 500.", "The refund fee is 500."),
    ("The order minimum is 50.", "The order maximum is 50."),
    ("Acme's account is DE89370400440532013000.", "Globex's account is DE44500105175407324931."),
    ("Acme's account is ACC-1234.", "The account of Globex is ACC-1234."),
    ("Order A-1042 costs $20.", "Order A-1043 costs $25."),
    ("Order 1042 costs $20.", "Order 1043 costs $20."),
    ("Order A-1042 is paid.", "Order A-1043 is paid."),
    ("Ana lives in Porto.", "Bo lives in Porto."),
    ("退款需要五天。", "发货需要五天。"),
    ("客户张三的账号是6222021234567890。", "客户李四的账号是6222021234567899。"),
    ("最低金额是50元。", "最高金额是50元。"),
    ("The cable is 5 yards.", "The cable is 5 feet."),
    ("The rent is $500 a week.", "The rent is $500 a month."),
    ("Acme's account is ACC-1234.", "Acme's account ACC-1234 was hacked."),
    ("Refunds take 5 days.", "Refunds take more than 5 days."),
    ("Refunds take 5 days.", "Refunds take 5 to 10 days."),
    ("Rex is allergic to nuts.", "Rex may be allergic to nuts."),
    ("Rex is allergic to nuts.", "Rex's owner is allergic to nuts."),
    ("Ana owes Bo $500.", "Bo owes Ana $500."),
    ("Plan A costs $5.", "Plan B costs $5."),
    ("Pay IBM at ACC-1234.", "Pay SAP at ACC-1234."),
    ("房租是每月500元。", "房租是每周500元。"),
    ("张三欠李四500元。", "李四欠张三500元。"),
    ("张三的账号是6222021234567890。", "张三的账号6222021234567890被盗。"),
    ("Globex's account is ACC-1234.", "Acme confirmed account ACC-9999."),
]


@pytest.mark.parametrize(
    ("pairs", "expected"), [(AGREEING, "agrees"), (CONTRADICTING, "contradicts"), (UNRELATED, None)]
)
def test_sentences_are_judged_by_their_figures_negation_and_subject(pairs, expected):
    judged = {pair: relation(*(claim for text in pair for claim in claims_in(text))) for pair in pairs}
    assert {pair: how for pair, how in judged.items() if how != expected} == {}


def test_what_does_not_agree_one_way_does_not_the_other_way():
    pairs = [*CONTRADICTING, *UNRELATED]
    assert [pair for pair in pairs if relation(claim_of(pair[1]), claim_of(pair[0])) == "agrees"] == []


def test_a_changed_digit_never_agrees():
    draw = random.Random(1)
    forms = [
        "The fee is ${:,}.",
        "Acme's account is AC-{}.",
        "费用是{}元。",
        "Pay {}.50 EUR now.",
        "账号为{}",
        "It is X{}Y.",
    ]
    for _ in range(500):
        number = draw.randrange(1, 10 ** draw.randint(1, 18))
        other = number + draw.randint(1, 9) * 10 ** draw.randrange(len(str(number)))
        form = draw.choice(forms)
        assert relation(claim_of(form.format(number)), claim_of(form.format(other))) != "agrees", (form, number, other)


def test_any_text_can_be_read():
    draw = random.Random(2)
    pieces = [
        *"0123456789 .,-:/$%@\n。年月日五万两不是?",
        "May ",
        "one ",
        "from ",
        "not ",
        "hundred ",
        "k",
        "A",
        "١",
        "ſep ",
        "İ",
    ]
    for _ in range(1_500):
        text = "".join(draw.choices(pieces, k=draw.randint(0, 25)))
        spans = [place for figure in figures_in(plain(text)) for place in (figure.start, figure.end)]
        assert spans == sorted(spans), text
        assert all(relation(claim, claim) != "contradicts" for claim in claims_in(text)), text
