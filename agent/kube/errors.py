"""Kept apart from the client so that catching an error does not import it."""


class ApiError(Exception):
    """A request failed. `status` is the HTTP status, or 0 when there was no answer."""

    def __init__(self, status: int, message: str, retry_after: float = 0.0, reason: str = "") -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after
        self.reason = reason or message  # the server's own words, without our advice

    @property
    def is_refusal(self) -> bool:
        """Whether the request was understood and turned down, so that sending it again would not help."""
        return self.status in (400, 403, 405, 413, 422)


class CredentialError(ApiError):
    """No request could be made, since the kubeconfig, or something that it names, cannot be used."""

    def __init__(self, message: str) -> None:
        super().__init__(0, message)
