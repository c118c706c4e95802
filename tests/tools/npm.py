"""A program from npm, fetched once into the cache that holds the test servers."""

from tests.support.servers.programs import _cached, _find, _run

_ADVICE = "This needs Node.js and npm (Debian: apt install npm; macOS: brew install node)"


def npm_program(package: str, program: str) -> str:
    def fetch(folder):
        _run(
            [_find("npm", _ADVICE), "install", "--prefix", str(folder), "--ignore-scripts", "--silent", package],
            _ADVICE,
        )

    _find("node", _ADVICE)
    return str(_cached(package.rpartition("/")[2], fetch) / "node_modules" / ".bin" / program)
