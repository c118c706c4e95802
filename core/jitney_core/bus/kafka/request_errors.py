"""The ways in which a request to a broker fails."""

from aiokafka.errors import for_code

_UNKNOWN_TO_AIOKAFKA = {74: "FENCED_LEADER_EPOCH", 75: "UNKNOWN_LEADER_EPOCH", 78: "OFFSET_NOT_AVAILABLE"}


class RetriableError(Exception):
    """A request failed, and may work if it is made again, perhaps to another broker."""


class AuthenticationError(RetriableError):
    """One side refused the other's credentials. This is fatal at start-up, and retried later, as they get rotated."""


class UnsupportedError(RetriableError):
    """The broker does not know this request. Some services that speak Kafka's protocol leave requests out."""


def check(error_code: int) -> None:
    if error_code:
        raise RetriableError(name_of(error_code))


def name_of(error_code: int) -> str:
    if error_code in _UNKNOWN_TO_AIOKAFKA:
        return _UNKNOWN_TO_AIOKAFKA[error_code]
    error = for_code(error_code)
    return str(error.message) if error.errno == error_code else f"error {error_code}"
