"""A conversation is a key, and each message is a task that wants it. The task that has the key is the present turn.

1. A turn puts one question at a time to its user, as a `UserAsked` event. See `questions`.
2. A message that finds the key taken is first offered to the turn, one message at a time and in the line's order. Only
   then does its `on_busy` apply, so an answer never replaces the turn that it answers. See `offers`.
3. The turn judges the message once, and both journals get the verdict. A message that the turn used up ends there. Any
   other takes its place in line.
4. A message is published before it is judged. So a turn tells the key's line before it asks for a secret, and again
   before its next question. The line marks each message that comes in between, and that message's text is masked.

`handoffs` passes a turn, and those after it, from one agent to another.
"""
