"""Kept apart from the client so that catching an error does not import it."""


class ApiError(Exception):
    """A request failed. `status` is the HTTP status, or 0 when there was no answer."""

    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class CredentialError(ApiError):
    """No request could be made, since the kubeconfig, or something that it names, cannot be used."""

    def __init__(self, message: str) -> None:
        super().__init__(0, message)
