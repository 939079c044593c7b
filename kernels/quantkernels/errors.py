"""What a caller can ask for and not get."""


class SchemeError(Exception):
    """A scheme is unknown, or cannot take this matrix."""


class BackendError(Exception):
    """A backend is unknown, cannot run here, or gave a wrong result."""
