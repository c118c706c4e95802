import pytest

from tests.crew.faults.rig import yard_in


@pytest.fixture
async def yard(kafka_backend, tmp_path):
    """A namespace on Kafka and Redis, where the test starts the processes."""
    async with yard_in(tmp_path, kafka_backend) as scene:
        yield scene
