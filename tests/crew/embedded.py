"""A program that embeds the depot and sees some parcels through. Its arguments: settings, and each parcel's gate."""

import asyncio
import json
import sys

from depot import app


async def main():
    async with app.embedded("state", **json.loads(sys.argv[1])) as client:
        tasks = [
            await client.submit(playbook="parcel_run", parameters={"parcel": parcel, "gate": gate}, task_id=parcel)
            for parcel, gate in json.loads(sys.argv[2]).items()
        ]
        for task in tasks:
            assert await task.result() == task.id


asyncio.run(main())
