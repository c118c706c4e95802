"""`jitney chat`: `session` holds the loop, and a `Screen` is the user's end of it, in a `terminal` or a `pipe`."""
