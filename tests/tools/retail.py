"""The shop of tau2-bench's retail tasks, as tools over `retail.db` in the working folder.

`RETAIL_DATA` names the folder of its records.

Each task is a tenant with a copy of the shop to itself. A write leaves a row in `effects`, so a repeat would show.
"""

import asyncio
import json
import os
import sqlite3
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from jitney import App, ToolContext, ToolError
from jitney_tools.sources.arithmetic import evaluate

app = App("retail")
ACTIONS = {}


@cache
def originals():
    records = {}
    for kind in ("user", "order", "product"):
        for line in Path(os.environ["RETAIL_DATA"], f"{kind}s.jsonl").read_text().splitlines():
            records[json.loads(line)[f"{kind}_id"]] = line
    return records


@contextmanager
def database():
    with closing(sqlite3.connect("retail.db", timeout=30)) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS records (tenant, id, json, PRIMARY KEY (tenant, id))")
        connection.execute("CREATE TABLE IF NOT EXISTS effects (effect)")
        yield connection


def contents():
    with database() as shop:
        effects = sorted(effect for (effect,) in shop.execute("SELECT * FROM effects"))
        return {"effects": effects, "records": sorted(shop.execute("SELECT * FROM records"))}


def effect(tenant, tool, arguments):
    return json.dumps([tenant, tool, arguments], sort_keys=True)


class Shop(dict):
    """The records that one call has touched."""

    def __init__(self, connection, tenant):
        self.connection, self.tenant = connection, tenant

    def __missing__(self, id):
        row = self.connection.execute(
            "SELECT json FROM records WHERE tenant = ? AND id = ?", (self.tenant, id)
        ).fetchone()
        require(row or id in originals(), f"{id} was not found")
        self[id] = json.loads(row[0] if row else originals()[id])
        return self[id]

    def order(self, order_id, status):
        require(self[order_id]["status"].startswith(status), f"The order is not {status}")
        return self[order_id]

    def charge(self, order, method_id, amount):
        method = self[order["user_id"]]["payment_methods"].get(method_id)
        require(method, "No such payment method")
        if method["source"] == "gift_card":
            require(method["balance"] >= amount, "The gift card's balance is too low")
            method["balance"] = round(method["balance"] - amount, 2)
        kind = "payment" if amount > 0 else "refund"
        order["payment_history"].append(
            {"transaction_type": kind, "amount": abs(amount), "payment_method_id": method_id}
        )

    def swap(self, order, item_ids, new_item_ids):
        """Returns what the new items cost more."""
        difference = 0
        for old, new in zip(item_ids, new_item_ids, strict=True):
            item = next((item for item in order["items"] if item["item_id"] == old), None)
            require(item, f"{old} is not in the order")
            variant = self[item["product_id"]]["variants"].get(new)
            require(variant and variant["available"], f"{new} is not available")
            difference += variant["price"] - item["price"]
            item.update(item_id=new, price=variant["price"], options=variant["options"])
        return round(difference, 2)


def require(condition, otherwise):
    if not condition:
        raise ToolError(f"{otherwise}.")


def action(function):
    name = function.__name__
    writes = not name.startswith(("get_", "find_", "calculate"))

    async def tool(call: ToolContext, **arguments):
        await asyncio.sleep(0.02 * writes)  # So that a kill can fall on either side of the effect.
        with database() as connection:
            shop = Shop(connection, call.tenant)
            result = function(shop, **arguments)
            if writes:
                rows = [(call.tenant, id, json.dumps(record, sort_keys=True)) for id, record in shop.items()]
                connection.executemany("REPLACE INTO records VALUES (?, ?, ?)", rows)
                connection.execute("INSERT INTO effects VALUES (?)", (effect(call.tenant, name, arguments),))
        await asyncio.sleep(0.02 * writes)
        return result

    ACTIONS[name] = app.tool(tool, name=name, effect="write" if writes else "read")


def find(text):
    found = next((id for id, line in originals().items() if all(part in line for part in text)), None)
    require(found, "Nothing was found")
    return found


@action
def find_user_id_by_name_zip(shop, first_name, last_name, zip):
    return find([f'"first_name":"{first_name}","last_name":"{last_name}"', f'"zip":"{zip}"'])


@action
def find_user_id_by_email(shop, email):
    return find([f'"email":"{email}"'])


@action
def get_user_details(shop, user_id):
    return shop[user_id]


@action
def get_order_details(shop, order_id):
    return shop[order_id]


@action
def get_product_details(shop, product_id):
    return shop[product_id]


@action
def get_item_details(shop, item_id):
    return shop[find([f'"{item_id}":{{'])]["variants"][item_id]


@action
def calculate(shop, expression):
    return evaluate(expression)


@action
def transfer_to_human_agents(shop, summary):
    return "Transferred."


@action
def modify_user_address(shop, user_id, **address):
    shop[user_id]["address"] = address


@action
def modify_pending_order_address(shop, order_id, **address):
    shop.order(order_id, "pending")["address"] = address


@action
def modify_pending_order_items(shop, order_id, item_ids, new_item_ids, payment_method_id):
    order = shop.order(order_id, "pending")
    shop.charge(order, payment_method_id, shop.swap(order, item_ids, new_item_ids))
    order["status"] = "pending (item modified)"


@action
def cancel_pending_order(shop, order_id, reason):
    order = shop.order(order_id, "pending")
    for payment in list(order["payment_history"]):
        shop.charge(order, payment["payment_method_id"], -payment["amount"])
    order.update(status="cancelled", cancel_reason=reason)


@action
def exchange_delivered_order_items(shop, order_id, item_ids, new_item_ids, payment_method_id):
    order = shop.order(order_id, "delivered")
    shop.charge(order, payment_method_id, shop.swap(order, item_ids, new_item_ids))
    order["status"] = "exchange requested"


@action
def return_delivered_order_items(shop, order_id, item_ids, payment_method_id):
    order = shop.order(order_id, "delivered")
    order.update(status="return requested", return_items=item_ids, return_payment_method_id=payment_method_id)


def plan(case):
    """One step after another. Some reference actions are meant to fail, such as a look-up of a mistyped id."""
    return {
        "steps": [
            {"id": f"s{n}", "tool": it["tool"], "input": it["arguments"], "after": [f"s{n - 1}"][:n], "optional": True}
            for n, it in enumerate(case["actions"])
        ]
    }


async def replay(case):
    """The same actions as plain function calls."""
    for it in case["actions"]:
        with suppress(ToolError):
            await ACTIONS[it["tool"]](ToolContext("", case["id"]), **it["arguments"])
