import pytest

from tests.supervisor.routing.playbooks import read, taking

MISSING, AMBIGUOUS = "missing_parameter", "ambiguous_parameter"


def shown(example, **hints):
    playbook = taking(**hints)
    playbook.examples = [example, "my parcel has not arrived"]
    return playbook


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Where is order A-1042?", "A-1042"),
        ("Has B-77 shipped, with my 2 mugs and the PS5?", "B-77"),
        ("订单C-5001到哪了", "C-5001"),
        ("Order 00123 is late", "00123"),
        ("My order number is 7.", "7"),
        ("order #12", "12"),
        ("order_id=ord_9f3k2", "ord_9f3k2"),
        ('Order: "W/2024/001"', "W/2024/001"),
        ("order A-1042, yes, A-1042", "A-1042"),
        ("order A-1042 or B-2000", AMBIGUOUS),
        ("my parcel has not arrived", MISSING),
        ("I sent my order 3 days ago", MISSING),
        ("my order 2024-03-04 is late", MISSING),
        ("can I order 500ml, or order 24.50 worth?", MISSING),
        ("order number 020 7946 0958", MISSING),
        ("the order is $300", MISSING),
        ("call 5551234 or write to a-1@example.com", MISSING),
    ],
)
def test_an_id_follows_its_name_or_is_shaped_like_an_examples(text, expected):
    bound = read(shown("Where is order A-1042?", order_id=str), text)
    assert bound == (expected if expected in (MISSING, AMBIGUOUS) else {"order_id": expected})


def test_text_is_an_id_only_if_its_name_or_an_example_says_so():
    assert read(taking(ticket_number=str), "close ticket T42") == {"ticket_number": "T42"}
    assert read(taking(flight=str), "flight BA249") == MISSING
    assert read(shown("Is flight LH400 late?", flight=str), "What about BA249?") == {"flight": "BA249"}
    assert read(shown("order A-1", order_id=str, order_note=(str, "")), "order B-2")["order_note"] == ""


def test_ids_are_told_apart_by_their_names():
    playbook = shown("Put order A-1042 on account C-7", order_id=str, account_id=str)
    assert read(playbook, "Account D-9 should pay for order B-1") == {"order_id": "B-1", "account_id": "D-9"}
    assert read(playbook, "Move B-1") == AMBIGUOUS
    assert read(taking(old_order_id=str, new_order_id=str), "swap order A-1") == MISSING
    assert read(taking(order_id=str, order_number=str), "order A-1") == AMBIGUOUS
