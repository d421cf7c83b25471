"""The error raised for a request that cannot be met."""


class BackendError(ValueError):
    """A model, option or request that the backend cannot take. The message names the cause."""
