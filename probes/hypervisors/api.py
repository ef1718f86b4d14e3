"""What the sources that ask a platform's API have in common."""

import ssl
import uuid

from probes.hypervisors.source import NoAnswer, Source
from probes.text import UnreadableFile, printable, read_text

TIMEOUT = 10
WRONG_NAME = (62, 64)  # OpenSSL's codes for a host name and an address that a certificate does not list


class ApiSource(Source):
    """A source that asks a platform's API over HTTPS."""

    remote = True

    def __init__(self, interval: float, ca_file: str | None) -> None:
        self.period, self.max_period = interval, interval * 10
        self._ca_file = ca_file
        self._context: ssl.SSLContext | None = None

    def tls(self) -> ssl.SSLContext:
        if self._context is None:
            try:
                self._context = ssl.create_default_context(cafile=self._ca_file)
            except OSError as error:
                raise NoAnswer(f"cannot use caFile {self._ca_file}; it must hold PEM certificates") from error
            # Python 3.13 wants extensions that the platforms' own CAs lack. Chain and name are still checked.
            self._context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return self._context

    def unreachable(self, error: Exception) -> NoAnswer:
        self._context = None  # the CA file may have been replaced
        if isinstance(error, ssl.SSLCertVerificationError):
            # caFile replaces the system's CAs, which are the ones that know an ACME certificate.
            cure = "correct caFile, or remove it if a public CA signed it" if self._ca_file else "set caFile"
            if error.verify_code in WRONG_NAME:
                cure = "put a name that it lists in the url"
            return NoAnswer(f"the certificate is not trusted ({error.verify_message}); {cure}")
        # Only the system's own words: a server's reply could echo the secret.
        detail = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
        return NoAnswer(f"the API did not answer ({printable(detail, 100)}); check the url")


def read_secret(path: str) -> str:
    """Read on every use, so that a rotated secret is picked up."""
    try:
        return read_text(path).strip("\n")
    except UnreadableFile as error:
        raise NoAnswer(str(error)) from error


def uuid_spellings(text: str) -> list[str]:
    """Firmware and guest can disagree on the byte order of a UUID's first three fields."""
    try:
        value = uuid.UUID(text)
    except ValueError:
        return []
    return [str(value), str(uuid.UUID(bytes=value.bytes_le))] if value.int else []
