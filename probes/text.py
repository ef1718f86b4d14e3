"""Text from outside: files as people save them, and strings that are safe to show."""

import codecs
from pathlib import Path

from probes.secrets import redacted

MAX_FILE_BYTES = 1 << 20


class UnreadableFile(Exception):
    """The message names the file and what is wrong with it."""


def read_text(path: str | Path, limit: int = MAX_FILE_BYTES) -> str:
    """Read a small file, whatever its byte-order mark and line endings."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UnreadableFile(f"cannot read {redacted(str(path))}: {error.strerror}") from None
    if len(data) > limit:
        raise UnreadableFile(f"{path} is over {limit >> 20} MiB")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        # A legacy code page, which in these files can only matter inside a comment.
        text = data.decode("cp1252", errors="replace")
    # Old DOS editors end a file with Ctrl-Z.
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def printable(text: str, limit: int = 600) -> str:
    """One line with no secret and no control character, which could forge a log line or drive a terminal."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(redacted(text).split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."
