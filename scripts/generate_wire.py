"""Generate Python from the protobuf schemas. With --check, fail if the committed code is out of date."""

import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent.parent
SCHEMAS = ROOT / "proto"
TARGET = ROOT / "core/jitney_core/wire/generated"


def generate() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        schemas = sorted(str(path) for path in SCHEMAS.rglob("*.proto"))
        if protoc.main(["protoc", f"-I{SCHEMAS}", f"--python_out={folder}", f"--pyi_out={folder}", *schemas]):
            sys.exit("protoc refused the schemas.")
        # protoc derives imports from the schemas' folder, which is not where the code lives.
        return {
            path.name: path.read_text().replace("from jitney.v1 import", "from jitney_core.wire.generated import")
            for path in Path(folder).rglob("*_pb2.py*")
        }


def main() -> None:
    for name, code in generate().items():
        path = TARGET / name
        if "--check" not in sys.argv:
            path.write_text(code)
        elif not path.exists() or path.read_text() != code:
            sys.exit(f"{path.relative_to(ROOT)} is out of date. Run: make generate")


if __name__ == "__main__":
    main()
