"""A program from npm, fetched once into the cache that holds the test servers."""

from tests.support.servers.programs import cached, find_program, run_fetcher

_ADVICE = "This needs Node.js and npm (Debian: apt install npm; macOS: brew install node)"


def npm_program(package: str, program: str) -> str:
    def fetch(folder):
        run_fetcher(
            [find_program("npm", _ADVICE), "install", "--prefix", str(folder), "--ignore-scripts", "--silent", package],
            _ADVICE,
        )

    find_program("node", _ADVICE)
    return str(cached(package.rpartition("/")[2], fetch) / "node_modules" / ".bin" / program)
