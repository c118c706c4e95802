"""Questions that wait for a person."""

from jitney.client.choices import choices_for
from jitney.client.transport import Transport
from jitney.signals import SignalOutcome
from jitney_core import values
from jitney_core.errors import shorten
from jitney_core.tasks.requests import check_name, check_task_id
from jitney_core.tasks.reviews import Answer, OpenReview, Verdict, check_answer


class Review:
    """The first answer settles it. `by` (your login name by default) and `comment` go into the task's journal."""

    def __init__(self, transport: Transport, review: OpenReview) -> None:
        self._transport = transport
        self._review = review
        self.id = review.id
        self.task_id = review.task_id
        self.step = review.step
        self.tenant = review.tenant
        self.opened_at = review.opened_at
        self.expires_at = review.expires_at
        self.kind = review.question.kind
        self.text = review.question.text
        self.reason = review.question.reason
        """Why a confirmation is needed."""
        self.queue = review.question.queue
        self.tool = review.question.tool
        self.arguments = review.question.arguments
        self.result = review.question.result
        self.returns = review.question.returns
        """The JSON Schema that the value of an answer must fit, if there is one."""
        self.choices = choices_for(review.question)
        """What each verdict is called for this review, and what it does."""

    def __repr__(self) -> str:
        return f"Review({self.id!r}, {self.text!r})"

    async def approve(self, *, by: str = "", comment: str = "") -> SignalOutcome:
        return await self._settle("approved", None, by, comment)

    async def reject(self, *, by: str = "", comment: str = "") -> SignalOutcome:
        """The agent that waits gets `Rejected`. A confirmation that is rejected ends its task."""
        return await self._settle("rejected", None, by, comment)

    async def answer(self, value: object, *, by: str = "", comment: str = "") -> SignalOutcome:
        """Answer a question, correct a result, or give the result of a write that was left in doubt."""
        return await self._settle("answered", value, by, comment)

    async def _settle(self, verdict: Verdict, value: object, by: str, comment: str) -> SignalOutcome:
        check_name("reviewer", by)
        answer = Answer(verdict, values.to_json(value), by, shorten(str(comment)))
        check_answer(self._review.question, answer)
        return await self._transport.answer(self.task_id, self.id, answer)


class Reviews:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def list(
        self, *, task_id: str | None = None, tenant: str | None = None, queue: str | None = None
    ) -> list[Review]:
        """The open reviews, oldest first."""
        if task_id is not None:
            check_task_id(task_id)
        return [
            Review(self._transport, review)
            for review in sorted(await self._transport.reviews(task_id), key=lambda it: (it.opened_at, it.id))
            if tenant in (None, review.tenant) and queue in (None, review.question.queue)
        ]
