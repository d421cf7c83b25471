"""The error raised for a mistake in what the user gave us."""


class InputError(ValueError):
    """Bad input or options. The message names the cause and, where there is one, the way out."""
