"""The record of every call that is not a read, which lets a write happen at most once. Start at `ledger.py`."""
