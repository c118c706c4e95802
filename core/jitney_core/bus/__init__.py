"""The bus contract, and the back end that a URL names."""

from jitney_core.bus.contract import SINGLE, SUPERVISED, Bus, Lane, Membership, Outgoing, Reader, Record, Topic
from jitney_core.settings import Settings

__all__ = ["SINGLE", "SUPERVISED", "Bus", "Lane", "Membership", "Outgoing", "Reader", "Record", "Topic", "open_bus"]


async def open_bus(settings: Settings) -> Bus:
    """Connect, and create the topics or check them."""
    if settings.bus.startswith("kafka://"):
        from jitney_core.bus.kafka import KafkaBus

        return await KafkaBus.open(settings)
    from jitney_core.bus.sqlite import SqliteBus

    return await SqliteBus.open(settings)
