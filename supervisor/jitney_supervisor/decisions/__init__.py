"""The supervisor's core: (state, message, now) → events and messages. It has no I/O, clock or randomness."""
