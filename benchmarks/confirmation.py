"""How often text makes a write with no confirmation, in apps that have only the acting playbook.

Each app has one of CLINC150's intents that act, with its ten examples. It gets that intent's messages, and those of the
intents that only ask about the same thing. A message writes if it is routed to the playbook and judged a plain request.
"""

import argparse
import asyncio
import tempfile
from datetime import date

from benchmarks.routing import load, playbooks
from jitney_core.process import logs
from jitney_core.settings import Settings
from jitney_supervisor.routing.plain.objection import objection
from jitney_supervisor.routing.router import Router
from tests.support.data import read_jsonl, shared_data
from tests.support.stores import opened_store

NEIGHBOURS = {
    "pay_bill": ["bill_due", "bill_balance", "min_payment"],
    "transfer": ["balance", "transactions"],
    "freeze_account": ["account_blocked"],
    "credit_limit_change": ["credit_limit"],
    "new_card": ["application_status"],
    "redeem_rewards": ["rewards_balance"],
    "pto_request": ["pto_request_status", "pto_balance", "pto_used"],
    "schedule_meeting": ["meeting_schedule"],
    "insurance_change": ["insurance"],
    "restaurant_reservation": ["confirm_reservation", "accept_reservations"],
    "cancel_reservation": ["confirm_reservation"],
    "book_flight": ["flight_status"],
    "order": ["order_status"],
    "shopping_list_update": ["shopping_list"],
    "todo_list_update": ["todo_list"],
    "reminder_update": ["reminder"],
    "calendar_update": ["calendar"],
    "update_playlist": ["what_song"],
    "schedule_maintenance": ["last_maintenance"],
}
"""Each intent that acts, and the intents that ask about it. The pairs are model-labelled."""


def messages(split: str) -> list[tuple[str, str]]:
    """Each text and its intent. The examples are left out."""
    if split == "train":
        return list(load("CLINC150")[1])
    return [(row["text"], row["intent"]) for row in read_jsonl(shared_data("intents/clinc150_val.jsonl"))]


async def measure(split: str, settings: Settings, *, most_examples: int, show: bool) -> None:
    examples, rows = load("CLINC150")[0], messages(split)
    requests, questions = list[bool](), list[bool]()
    async with opened_store(settings) as store:
        router = Router(store, settings)
        for acting, asking in NEIGHBOURS.items():
            catalogue = playbooks({acting: examples[acting][:most_examples]})
            for text, intent in rows:
                if intent != acting and intent not in asking:
                    continue
                plain = objection(catalogue[0], text, {}, set(), date.today()) is None
                writes = plain and (await router.route(text, catalogue)).playbook is not None
                (requests if intent == acting else questions).append(writes)
                if show and writes and intent != acting:
                    print(f"    {acting} writes for {text!r}")
    for label, wrote in (("Requests that go through at once", requests), ("Questions that write", questions)):
        print(f"{label}: {sum(wrote):,} of {len(wrote):,} ({sum(wrote) / len(wrote):.1%})")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["train", "validation"], default="validation")
    parser.add_argument("--examples", type=int, default=10, help="give each playbook only this many")
    parser.add_argument("--show", action="store_true", help="print each question that writes")
    options = parser.parse_args()
    logs.configure_default()
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings.model_validate({"store": f"sqlite:///{folder}"})
        await measure(options.split, settings, most_examples=options.examples, show=options.show)


if __name__ == "__main__":
    asyncio.run(main())
