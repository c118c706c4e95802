"""Whose a stored record is, in a form that names nobody."""

from jitney_tools.contracts.normalisation import digest


def owner_of(tenant: str, user: str | None) -> str:
    """With no user, it is what the owners of all the tenant's records begin with."""
    return digest(tenant)[:16] + ("" if user is None else digest([tenant, user])[:16])
