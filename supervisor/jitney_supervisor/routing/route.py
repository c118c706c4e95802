from msgspec import Struct


class Route(Struct, frozen=True):
    """Where a text belongs."""

    playbook: str | None
    """The first candidate, or None if the confidence is too low."""
    confidence: float
    """The estimated chance that the first candidate is right."""
    candidates: list[str]
    """Up to five playbooks, best first."""
    learned: bool = False
    """Without the tenant's feedback, the text would not have gone to this playbook."""
