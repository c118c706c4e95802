#!/usr/bin/env bash
# A newcomer's first commands, outside the checkout: once from a wheel built here, and once from a git URL.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
server=
trap '[[ -z $server ]] || { kill "$server"; wait "$server"; } || true; rm -rf "$scratch"' EXIT
unset "${!JITNEY_@}" PYTHONPATH
cd "$scratch"

# uv is several times quicker, but only pip knows the mirrors and certificates in pip's own settings.
uv() { "$root/.venv/bin/uv" --quiet --system-certs "$@"; }
pip() { "$root/.venv/bin/python" -m pip --quiet --disable-pip-version-check "$@"; }
install() {
    uv pip install --python env -c "$root/constraints.txt" "$1" || pip --python env install -c "$root/constraints.txt" "$1"
}

says() {
    local output
    output=$("${@:2}" 2>&1) || true
    [[ $output == *"$1"* ]] || { printf '%s did not say: %s\n%s\n' "${*:2}" "$1" "$output" >&2 && exit 1; }
}

first_run() {
    env/bin/jitney init "$1" >/dev/null
    (cd "$1" && says "2 succeeded" ../env/bin/jitney run)
}

console_answers() {
    local port
    port=$(env/bin/python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    JITNEY_WEB__PORT=$port env/bin/jitney serve web 2>web.log &
    server=$!
    env/bin/python - "http://127.0.0.1:$port" <<'PYTHON' || { cat web.log >&2 && exit 1; }
import re, sys, httpx2
with httpx2.Client(base_url=sys.argv[1], transport=httpx2.HTTPTransport(retries=7), follow_redirects=True) as web:
    page = web.get("/").raise_for_status()
    parts = re.findall(r'(?:src|href)="([^"]+\.(?:js|css))"', page.text)
    assert parts, page.text
    for part in parts:
        web.get(page.url.join(part)).raise_for_status()
PYTHON
}

uv venv --python "$root/.venv/bin/python" env
uv build --wheel --out-dir dist "$root" || pip wheel --no-deps --wheel-dir dist "$root"
install dist/jitney-*.whl
first_run from-wheel
says "pip install 'jitney[web]'" env/bin/jitney serve web
echo "The wheel works, and names its missing extra."

uv pip uninstall --python env jitney
# A repository of its own, since the checkout may be shallow, exported or ahead of its last commit.
git init --quiet repository
git -C repository --work-tree "$root" add --all
git -C repository -c user.name=check -c user.email=check@localhost commit --quiet --no-gpg-sign --message Check
install "jitney[web] @ git+file://$scratch/repository"
first_run from-git
console_answers
echo "The git URL works, and so does the console."
