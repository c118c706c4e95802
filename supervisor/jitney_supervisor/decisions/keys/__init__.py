"""One task at a time for a tenant and key.

A task lives in the partition of its id, and a key's line in the partition of the key, which may have another
supervisor. `lines` is the key's side and `claims` the task's. They talk by the messages in `messages`:

1. A request reaches the key's partition first. That reserves a place, which fixes the order, and passes it on.
2. The task's partition admits it and answers `Join`. If it is a repeat of a task that has ended, it answers `Leave`.
3. Once all earlier places are confirmed or given up, the line applies `on_busy`. So a repeated or refused request
   never replaces a task, nor makes a key look busy.
4. The first in line is sent `Granted`, and sends `Leave` in the commit that ends it.

Any message may arrive twice, or late. That is harmless, because only the holder's own `Leave` frees a key, and a task
that has ended answers every message with another `Leave`.
"""
