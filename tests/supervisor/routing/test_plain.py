"""Which texts may write with no confirmation. All the messages here are model-written."""

import random
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import Field

from jitney import App, Plan
from jitney_supervisor.routing.parameters import ParameterError, bind
from jitney_supervisor.routing.plain.objection import objection

TODAY = date(2026, 3, 2)
app = App("shop")


@app.playbook(
    examples=["Please refund $20 for order 1001", "It came broken, I want my money back", "请给订单1001退款20元"]
)
def pay_back(plan: Plan, order: int, amount: float):
    return plan.step("do", tool="act")


@app.playbook(examples=["I want a refund for order A-1001"])
def refund_whole(plan: Plan, order_id: Annotated[str, Field(pattern=r"^A-\d{4}$")]):
    return plan.step("do", tool="act")


@app.playbook(examples=["Book the attic tomorrow for 3 people", "We need a room for a meeting"])
def book_room(plan: Plan, room: Literal["attic", "garden"], day: date, size: int):
    return plan.step("do", tool="act")


@app.playbook(examples=["Cancel my subscription", "Stop my monthly plan", "Turn off my alerts", "我要取消订阅"])
def unsubscribe(plan: Plan):
    return plan.step("do", tool="act")


@app.playbook(examples=["Put bread on my shopping list", "Add soap to my list", "Is milk on my shopping list?"])
def add_item(plan: Plan):
    return plan.step("do", tool="act")


@app.playbook(examples=["Send $20 to account 12"])
def send(plan: Plan, account: int, amount: float, currency: str):
    return plan.step("do", tool="act")


@app.playbook(examples=["Move $5 from my wallet to savings", "帮我充值100元话费", "请给手机充值50元"])
def top_up(plan: Plan, amount: float, to: Literal["savings", "checking"] = "checking"):
    return plan.step("do", tool="act")


@app.playbook(examples=["Pay my water bill from my wallet", "Pay the gas bill with my card", "Is my phone bill paid?"])
def pay_bill(plan: Plan):
    return plan.step("do", tool="act")


def is_plain(name, text, *, named=False, **given):
    playbook = app.playbooks[name]
    try:
        parameters = bind(playbook, given, text=text, today=TODAY)
    except ParameterError:
        return False
    return objection(playbook, text, parameters, given.keys(), TODAY, named=named) is None


def cases(**texts):
    return [(name, line.strip().replace("\\n", "\n")) for name, it in texts.items() for line in it.strip().splitlines()]


PLAIN = cases(
    pay_back="""
        Could you refund $24.50 for order 1042?
        refund $15 on order #7 please
        Hi, please refund order no. 7 for 15 dollars. Thank you!
        Hello,\\nplease refund $1,015.50 for order number 7.\\nThanks
        I'd like a refund of $15 for order 7
        I want a $15 refund for my order 7
        Can I get a refund of $15 for order 7?
        Please issue a refund of $15 for order 7
        Please refund twenty-five dollars for order 7
        I need $15 refunded for order 7
        It came broken. I want my money back for order 7, $15
        请给订单1042退款30元
        你好，麻烦帮我退款30元，订单号1042，谢谢
        能不能帮我给订单1042退款30块钱？
        我要退款30元，订单1042
    """,
    refund_whole="""
        Refund order A-1043, please
        I would like a refund for A-1043.
    """,
    book_room="""
        Book the garden tomorrow for 8 people
        Please reserve the attic for 2 people on 4 March
    """,
    unsubscribe="""
        Please cancel my subscription
        I want to stop my subscription now.
        Turn my alerts off
        请帮我取消订阅
        取消我的订阅
    """,
    top_up="""
        Please move $30 into savings
        Would you mind moving $30 over to savings?
        请帮我充值20元
        充值50元
    """,
    pay_bill="""
        Pay my electric bill
        I need my phone bill paid
        I need to get help paying my gas bill
    """,
    send="Please send €30 to account 9",
    add_item="Can you add brown sugar to my shopping list?",
)

DOUBTFUL = cases(
    pay_back="""
        I do NOT want a refund of $20 for order 2001
        Don't refund $20 for order 7
        Never refund $20 for order 7
        Refund $20 for order 7?
        Can I refund $20 for order 7?
        Did you refund $20 for order 7
        How do I get a refund of $20 for order 7?
        Could you tell me about the refund of $20 for order 7?
        Can you confirm the refund of $20 for order 7?
        I want to cancel the refund of $20 for order 7
        I need a receipt for the refund of $20 for order 7
        I want my refund status for order 7, $20
        Thank you for the $20 refund for order 7
        Refunded $20 for order 7
        Refunding $20 for order 7
        Refund of $20 for order 7
        Refund: $20, order 7
        Refund issued for order 7, $20
        Invoice for order 7. Total due: $20. Refunds within 30 days.
        > Please refund $20 for order 7
        "Please refund $20 for order 7"
        She wrote, please refund $20 for order 7
        Please refund $20 for order 7\\nSent in error
        Please refund $20 for order 7 and cancel my subscription
        Please refund $20 for order 7. Also close my account.
        Please refund $20 for order 7, no wait
        Please refund $20 for order 7 if it has not shipped
        Please refund $20 for order 7 on delivery
        Please refund $20 for order 7 tomorrow
        Please refund $20 for order 7 in vouchers
        Please refund $20 for order 7 nicht
        Please refund $20 for order 7 🙄
        Please refund half of $80 for order 7
        Please refund up to $80 for order 7
        Please refund $20 each for order 7
        Please refund €20 for order 7
        Please refund 20 for order 7
        Please refund $20 for 1042
        Please refund $20 to my card ending 4242
        I'd like to pay $20 for order 7
        Bitte refund $20 for order 7
        Ne remboursez pas $20 pour order 7
        It came broken, order 7, $20
        不要给订单1042退款30元
        订单1042退款30元了吗
        订单1042退款30元
        可以给订单1042退款30元吗？
        请给订单1042退款30元？
        谢谢你给订单1042退款30元
        如果没发货，请给订单1042退款30元
        请给订单1042退款30元，再取消订阅
        请取消订单1042的退款30元
        请给1042退款30元
        请查一下订单1042的退款30元
    """,
    refund_whole="""
        I want order A-1043
        Where is my refund for order A-1043?
        Please refund the shipping for order A-1043
        Please refund $5 for order A-1043
    """,
    book_room="""
        Cancel the garden tomorrow for 8 people
        Book the garden after tomorrow for 8 people
        Book the garden tomorrow for 8
        Book the garden tomorrow in 8 people
        Book the garden tomorrow at noon for 8 people
    """,
    unsubscribe="""
        Cancel my order
        Cancel my subscription reminder
        Cancel my wife's subscription
        Cancel my subscription next month
        Cancel the cancellation of my subscription
        Renew my subscription
        I want my subscription
        Turn on my alerts
        Turn my alerts on
        我要订阅
        我不想取消订阅
        怎么取消订阅
    """,
    top_up="""
        Move $30 from savings
        Move over $30 to savings
        Would you mind not moving $30 to savings?
        充值50元失败
        充值50元吗
        我要话费50元
    """,
    pay_bill="""
        Pay my bill in installments
        Pay my bill by cheque
        Pay my neighbour's bill
        Pay my disputed bill
        Pay the minimum on my bill
        Paid my gas bill
        I need my paid bill
        I need a payment
    """,
    send="Please send €30 from account 9",
    add_item="""
        Is milk on my shopping list?
        Remove milk from my shopping list
        Add milk to my calendar
        Add nothing to my shopping list
        Add milk to my list unless it is there
        Add milk to my list next week
        Add milk to my list to cancel my order
        Add milk to my list on approval
    """,
)


@pytest.mark.parametrize(("playbook", "text"), PLAIN)
def test_a_plain_request_needs_no_confirmation(playbook, text):
    assert is_plain(playbook, text)


@pytest.mark.parametrize(("playbook", "text"), DOUBTFUL)
def test_anything_else_does(playbook, text):
    assert not is_plain(playbook, text)


def test_a_value_from_elsewhere_is_named_in_the_reason():
    reason = objection(app.playbooks["pay_back"], "Please refund order 7", {"order": 7, "amount": 80}, set(), TODAY)
    assert "'amount'" in reason


@pytest.mark.parametrize("text", ["Cancel my Hunter", "Cancel my Hunter#2", "Cancel my plan, Hunter", "我要Hunter"])
def test_the_reason_does_not_quote_what_could_be_a_secret(text):
    assert "unter" not in objection(app.playbooks["unsubscribe"], text, {}, set(), TODAY)


def test_a_given_value_may_be_left_out_or_repeated_but_not_contradicted():
    assert is_plain("pay_back", "Please refund order 7", amount=5)
    assert is_plain("pay_back", "Please refund $5 for order 7", amount=5)
    assert not is_plain("pay_back", "Please refund $6 for order 7", amount=5)


@pytest.mark.parametrize(("text", "plain"), [("Please refund $5", True), ("Cancel $5", False), ("Refund $5?", False)])
def test_the_verb_that_names_a_chosen_playbook_may_act_on_its_value(text, plain):
    own = App("desk")

    @own.playbook
    def refund(plan: Plan, amount: float):
        return plan.step("pay", skills="refunds", input={"amount": amount})

    assert (objection(own.playbooks["refund"], text, {"amount": 5}, set(), TODAY, named=True) is None) is plain


@pytest.mark.parametrize(
    ("name", "text", "plain"),
    [
        ("freeze_card", "Please freeze my card", True),
        ("card_freeze", "Could you block my card?", True),
        ("card_freeze", "Freeze my account", False),
        ("undo_card_freeze", "Freeze my card", False),
        ("get_card", "I want my card", False),
    ],
)
def test_the_whole_name_of_a_playbook_counts_as_an_example(name, text, plain):
    own = App("bank")
    own.playbook(name=name, examples=["Something is wrong"])(lambda plan: plan.step("do", tool="act"))
    assert (objection(own.playbooks[name], text, {}, set(), TODAY) is None) is plain


def test_values_alone_are_enough_only_for_a_playbook_that_was_named():
    assert is_plain("pay_back", "order 7, $20", named=True)
    assert not is_plain("pay_back", "order 7, $20")
    assert not is_plain("pay_back", "not order 7, $20", named=True)


def test_an_unknown_word_anywhere_in_a_request_with_values_needs_a_confirmation():
    chance = random.Random(0)
    for playbook, text in [case for case in PLAIN if app.playbooks[case[0]].parameters["properties"]] * 10:
        words = text.split(" ")
        stranger = "".join(chance.choices(chance.choice(["bcdfgqxz", "абвгд", "甲乙丙丁"]), k=4))
        words.insert(chance.randint(0, len(words)), stranger)
        assert not is_plain(playbook, " ".join(words)), words


def test_scrambled_text_gets_a_verdict():
    chance = random.Random(0)
    pieces = [word for _, text in PLAIN + DOUBTFUL for word in text.split()] + list(",.?\n\ue000的")
    for _ in range(2_000):
        text = " ".join(chance.choices(pieces, k=chance.randint(0, 6)))
        reason = objection(chance.choice(list(app.playbooks.values())), text, {}, set(), TODAY)
        assert reason is None or reason.startswith("it ")
