"""What every back end stores alike: the version of the format, and the bytes of a key."""

from jitney_core.errors import SettingsError

FORMAT_VERSION = 1


def check_format(found: int, store: str) -> None:
    if found > FORMAT_VERSION:
        raise SettingsError(
            f"The store at {store} has format version {found}, and this Jitney reads up to version {FORMAT_VERSION}. "
            "Upgrade Jitney, or use another namespace."
        )


def encode(text: str) -> bytes:
    """UTF-8 that also takes a lone surrogate, which JSON can carry into any key."""
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")
