"""How often `find` has the right tool among its first five, on BFCL and MetaTool. It does not depend on load."""

import tempfile

from benchmarks import crews
from tests.tools import retrieval
from tests.tools.rig import Rig


async def main() -> None:
    with tempfile.TemporaryDirectory(prefix="jitney-bench-") as folder:
        async with Rig({"bus": f"sqlite:///{folder}", "store": f"sqlite:///{folder}"}) as rig:
            for name, (tools, requests) in (("BFCL", retrieval.bfcl()), ("MetaTool", retrieval.metatool())):
                service = await rig.serve_tools(*tools)
                recall = await retrieval.recall(service, requests)
                print(f"{name}, {len(tools)} tools, {len(requests):,} requests: recall@5 {recall:.1%}")
            served, rest = retrieval.first_of_each(requests, 5)
            await retrieval.serve(service, served)
            recall = await retrieval.recall(service, rest)
            print(f"MetaTool after five served per tool, {len(rest):,} other requests: recall@5 {recall:.1%}")


if __name__ == "__main__":
    crews.run(main())
