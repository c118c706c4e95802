"""`jitney`, but it dies at one exact moment: `python crashing.py MOMENT WORD serve ...`.

The moment is `before` or `after`, and `commit` or `publish`. Only bytes that hold the word count.
"""

import os
import sys

from jitney.cli import main
from jitney_core.bus.kafka import KafkaBus
from jitney_core.store.redis import RedisStore

when, action = sys.argv.pop(1).split("-")
word = sys.argv.pop(1)
owner = RedisStore if action == "commit" else KafkaBus
act = getattr(owner, action)


async def act_and_die(self, *arguments):
    fatal = word in repr(arguments)
    if fatal and when == "before":
        os._exit(137)
    answer = await act(self, *arguments)
    if fatal:
        os._exit(137)
    return answer


setattr(owner, action, act_and_die)
main()
