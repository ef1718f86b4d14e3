"""Text from outside: the small files that users name, and strings that are safe to show."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from probes.secrets import redacted

MAX_FILE_SIZE = 1 << 20


class UnreadableFile(Exception):
    """A file that the user named cannot be used. The message names the file and what is wrong with it."""


def read_text(path: str | Path) -> str:
    """Read a small UTF-8 file, with or without a byte-order mark, and with any line endings."""
    with _explaining_errors(path), open(path, encoding="utf-8-sig") as file:
        text = file.read(MAX_FILE_SIZE + 1)
    _check_size(path, len(text))
    return text


def read_bytes(path: str | Path) -> bytes:
    """Read a small file for a parser that knows its format's encodings, as YAML's does."""
    with _explaining_errors(path), open(path, "rb") as file:
        data = file.read(MAX_FILE_SIZE + 1)
    _check_size(path, len(data))
    return data


@contextmanager
def _explaining_errors(path: str | Path) -> Iterator[None]:
    # The original error is left out, since it may quote a secret from the file.
    try:
        yield
    except OSError as error:
        raise UnreadableFile(f"cannot read {redacted(str(path))}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UnreadableFile(f"{path} is not UTF-8 text, so save it as UTF-8") from None


def _check_size(path: str | Path, size: int) -> None:
    if size > MAX_FILE_SIZE:
        raise UnreadableFile(f"{path} is over {MAX_FILE_SIZE >> 20} MiB")


def printable(text: str, limit: int = 600) -> str:
    """One line with no secret and no control character, which could forge a log line or drive a terminal."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(redacted(text).split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."
