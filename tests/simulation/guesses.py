"""Tasks whose parameter is read from their text, and the promise that none writes before it is confirmed."""

from jitney import Plan
from jitney_core.tasks.requests import Request
from jitney_core.tasks.reviews import confirmation_id
from tests.simulation.promises import require


def add_playbook(app):
    @app.playbook(confirm=True)
    def refund(plan: Plan, order: int):
        """Two steps come to their writes together, and share one confirmation."""
        plan.step("beside", skills="south", input={"deeds": ["read", "upsert"], "value": "beside"})
        return {"s0": plan.step("s0", skills="north", input={"deeds": ["think", "write"], "value": "s0"})}


def guessed(order, request):
    """The same sender's request in words. `order` becomes what is expected of it."""
    order.steps, order.values = [{"id": "s0"}], {"s0": "s0"}
    order.codes |= {"not_confirmed"}
    return Request(playbook="refund", text="Refund order 7.", tenant=request.tenant, labels=request.labels)


def check_write(promises, call):
    task = promises.tasks.get(call.caller.task_id)
    if call.contract.effect != "read" and task and task.playbook == "refund" and not promises.history_lost:
        answers = [promises.tasks[id].answers.get(confirmation_id(id)) for id in (task.id, *task.earlier_tasks)]
        require(any(it and it.verdict == "approved" for it in answers), f"9: {task.id} wrote on a guess")
