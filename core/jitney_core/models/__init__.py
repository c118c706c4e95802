"""Language models behind one small interface: `Models.complete` takes a `Prompt` and gives a `Completion`."""

from jitney_core.models.chain import DEFAULT, Models
from jitney_core.models.exchange import Action, Completion, Message, ModelError, ModelsDown, Offer, Prompt

__all__ = ["DEFAULT", "Action", "Completion", "Message", "ModelError", "Models", "ModelsDown", "Offer", "Prompt"]
