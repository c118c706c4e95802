"""A store that goes back in time, and the operator who accepts the loss.

Tasks then run again and may end otherwise. Two promises are left: no write is made twice unasked, and every task ends.
"""

import msgspec

from jitney_core.crew import losses

_EXPECTED_ERRORS = ("writes are halted", "going on after a loss")


def copy_of(tables):
    return {table: dict(rows) for table, rows in tables.items()}


def restore(crew, backup):
    crew.database.tables = copy_of(backup)
    crew.promises.go_back_to(backup)


def loss_to_accept(crew):
    row = crew.database.row(losses._TABLE, losses._HALT)
    return msgspec.json.decode(row, type=losses.Loss).name if row else ""


def is_expected(error):
    return isinstance(error, losses.Halted) or any(words in str(error) for words in _EXPECTED_ERRORS)
