#!/usr/bin/env bash
# Install every extra at the lowest versions that pyproject.toml allows, and run the tests in tests/lowest.txt there.
# Any arguments go to pytest in place of that list.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
install() { .venv/bin/uv pip install --quiet --system-certs --python "$scratch/env" "$@"; }

extras=$(.venv/bin/python -c '
import tomllib
with open("pyproject.toml", "rb") as file:
    print(",".join(tomllib.load(file)["project"]["optional-dependencies"].keys() - {"dev"}))')

.venv/bin/uv venv --quiet --python .venv/bin/python "$scratch/env"
# The tools of the tests go in first, so that they cannot raise the version of anything that is being tested.
install -c constraints.txt pytest pytest-asyncio pytest-timeout filelock hypothesis psutil spyne tiktoken trustme xlwt
install --resolution lowest-direct --editable ".[$extras]"
install -c constraints.txt --no-deps langchain langchain-openai # Their own dependencies are among those being tested.

"$scratch/env/bin/python" - <<'EOF'
import sys
from importlib.metadata import requires, version

from packaging.requirements import Requirement
from packaging.version import Version

untested = {
    f"{wanted.name}{bound} is not tested, since {version(wanted.name)} was installed. Raise the bound."
    for wanted in map(Requirement, requires("jitney"))
    for bound in wanted.specifier
    if bound.operator == ">=" and Version(version(wanted.name)) != Version(bound.version)
}
sys.exit("\n".join(sorted(untested)) or 0)
EOF

mapfile -t tests < <(grep -vE '^(#|$)' tests/lowest.txt)
(($#)) && tests=("$@")
# The new environment has no bytecode, and without any, each process that a test starts would compile it all again.
unset PYTHONDONTWRITEBYTECODE
PATH=$scratch/env/bin:$PATH pytest --quiet -ra -p no:cacheprovider -k "not kafka" "${tests[@]}"
