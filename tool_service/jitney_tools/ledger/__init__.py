"""The record of every call that is not a read, which lets a write happen at most once."""

from jitney_tools.ledger.ledger import Ledger

__all__ = ["Ledger"]
