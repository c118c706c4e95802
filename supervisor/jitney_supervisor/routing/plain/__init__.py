"""Whether a text is a plain request for a playbook, so that its writes need no confirmation.

This is an allow-list. A text passes only if every part of it is accounted for: as a courtesy, as the opening of a
request, as an action that the playbook's examples name, or as a value beside its own cue. So a negation, a question, a
quotation, a condition or another language needs no rule of its own: it is left over, and the sender is asked.
"""
