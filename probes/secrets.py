"""Keep what looks like a secret out of text that is shown or stored."""

import re

# What a secret looks like, for when one is pasted where a file's name belongs, or a tool echoes it:
# a Ceph key, a JSON web token, a Proxmox token's value and the password in a URL.
SECRETS = re.compile(
    r"(?<![A-Za-z0-9+/])A[Qg][A-D][A-Za-z0-9+/]{32,}={0,2}"
    r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]+\.[\w-]*"
    r"|![\w.-]+=[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?<=://)[^/@\s:]*:[^/@\s]+(?=@)"
)


def redacted(text: str) -> str:
    return SECRETS.sub("[secret]", text)
