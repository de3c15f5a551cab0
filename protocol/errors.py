"""The base of the errors that a user sees."""


class WakefulError(Exception):
    """Something that a person can fix. The message says what, and how."""
