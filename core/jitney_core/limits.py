"""The fixed limits. Input past one is refused with the limit named."""

RECORD_BYTES = 256 * 1024
"""A larger message travels as a reference to a blob."""

VALUE_BYTES = 32 * 1024 * 1024
"""One input, result or parameter, as JSON."""

PARCEL_BYTES = 4 * VALUE_BYTES
"""One message with all its values: a step's input and checkpoints together."""

FILE_BYTES = 32 * 1024 * 1024

OPEN_FILES_BYTES = 8 * FILE_BYTES
"""The files of one input or result together, since their receiver has them all in memory."""

EXPANSION_BYTES = 8 * VALUE_BYTES
"""What one task's `each` steps and playbook steps may copy into its journal: their lists, parameters and results."""

IN_TRANSIT_BYTES = 32 * VALUE_BYTES
"""The inputs too large for a record that one task's steps may get in an hour, for which the store keeps each."""

IN_FLIGHT_BYTES = 4 * VALUE_BYTES
"""Of such inputs, in the steps of one task that are running. Past it, the task's other steps wait."""

RULE_WORK = 256 * 1024 * 1024
"""The bytes that one evaluation of a rule may read. A byte that it makes counts as four."""

CHUNK_BYTES = 64 * 1024
STREAMED_CHARACTERS = 1_000_000
"""One value that a step emits, as JSON, and all the text that it emits."""

KEPT_SIGNALS = 1_000
KEPT_SIGNAL_BYTES = 4 * 1024 * 1024
"""The named signals that a task has been sent and has not used, and their values together."""

PLAN_MEMBERS = 500_000
"""In all the lists and objects of one plan. Checking a plan takes time for each, and a parameter's take none."""

PLAN_RULES = 2_000
PLAN_RULE_CHARACTERS = 100_000
"""The different rules of one plan, and their text together. Each must be compiled."""

NESTING = 64
STEPS_PER_TASK = 10_000
PLAN_DEPTH = 8
HANDOFFS = 5
"""From one agent to the next, in one turn."""
CALLS_PER_STEP = 10_000
NAME_CHARACTERS = 200
PRIORITY = 100
