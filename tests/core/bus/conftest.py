import gc
import logging

import pytest


@pytest.fixture(autouse=True)
def no_stray_logs(caplog):
    """Neither aiokafka nor asyncio may complain, of a lost connection or of a task that was left behind."""
    yield
    gc.collect(1)
    records = caplog.get_records("call") + caplog.records
    assert not [record.getMessage() for record in records if record.levelno >= logging.WARNING]
