"""Every fixed limit, in one place. docs/limits.md gives each with what happens past it."""

from datetime import timedelta

NAME_CHARS = 200
JSON_DEPTH = 64
HORIZON = timedelta(days=365 * 50)
PREVIEW_CHARS = 200

# Content past these sizes goes to the store, and history holds a reference.
INLINE_BYTES = 1_000
SIGNAL_BYTES = 256_000
REPLY_BYTES = 16_000
ARGUMENTS_SHOWN_BYTES = 4_000

PROMPT_BYTES = 30_000_000
RESULT_BYTES = 50_000_000
RESULT_SHOWN_CHARS = 40_000
NOTE_BYTES = 4_000

ALARMS = 100
SHORTEST_INTERVAL = timedelta(seconds=1)
JOBS = 100
CALLS_PER_STEP = 128
EFFECTS_PER_CALL = 100
REMINDERS = 100
JOINING = 200

QUEUE_SHOWN = 20
REJECTED_SHOWN = 20
APPROVALS_SHOWN = 100
APPROVALS_PASSED_UP = 10
