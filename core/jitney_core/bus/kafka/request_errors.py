"""The ways in which a request to a broker fails."""

from aiokafka.errors import for_code


class Setback(Exception):
    """A request failed, and may work if it is made again, perhaps to another broker."""


class Denied(Setback):
    """One side did not accept the other's credentials. That ends a start, but is waited out later: they get rotated."""


def check(error_code: int) -> None:
    if error_code:
        raise Setback(name_of(error_code))


def name_of(error_code: int) -> str:
    error = for_code(error_code)
    return str(error.message) if error.errno == error_code else f"error {error_code}"
