"""Records that a supervisor refused."""

from jitney.client.arguments import whole_number
from jitney.client.transport import DeadLetter, Transport
from jitney_core.tasks.requests import check_name, check_task_id


class DeadLetters:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def list(self, *, limit: int = 50, after: str | None = None) -> list[DeadLetter]:
        """Newest first. For the next page, pass the id of the last one as `after`."""
        return await self._transport.dead_letters(whole_number("limit", limit, least=1), after)

    async def get(self, id: str) -> DeadLetter:
        check_name("dead letter's id", id)
        return await self._transport.dead_letter(id)

    async def resend(self, id: str, *, task_id: str | None = None) -> None:
        """Publish the record on its topic again: as it was, or under another `task_id`.

        The letter stays until it expires. If the record is refused again, it makes a new one.
        """
        check_name("dead letter's id", id)
        if task_id is not None:
            check_task_id(task_id)
        await self._transport.resend(id, task_id)
