"""URLs, and keeping the secrets that some of them carry out of everything that names a file."""

from __future__ import annotations

import re

from madlinq.errors import InputError

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+://"
# A key may have slashes in it. Azure's container@account has no colon, and is no secret.
_PASSWORD = r"[^/@]*:(?!\d+/).*@"
_QUERY = r"\?[^/]*=.*"  # In a glob, ? stands for any character.
_STAND_IN = re.compile(r"hidden-(\d+)@")

_secrets: list[tuple[str, str]] = []
"""What stood before the host and after the path. They never leave this process."""


def is_url(path: str) -> bool:
    return re.match(rf"(\w+::)*{_SCHEME}", path) is not None


def is_web(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def public(url: str) -> str:
    """A name for it that may be shown and sent. A password or a query becomes ``hidden-1@``."""
    scheme, _, rest = url.partition("://")
    start = f"{scheme.lower()}://"
    if "::" in scheme:
        raise InputError(f"{start}… is a chain of file systems; give the URL of the file itself")
    if is_private(start + rest):
        return start + rest
    if not is_web(start):
        if re.match(_PASSWORD, rest) or re.search(_QUERY, rest):
            raise InputError(
                f"a {start} URL takes no password and no query; put credentials in the "
                "environment or in fsspec's configuration, here and on each node"
            )
        return start + rest.rstrip("/")
    rest, mark, query = rest.partition("?")
    user = found[0] if (found := re.match(f"{_PASSWORD}|[^/]*@", rest)) else ""
    if not user and not query:
        return start + rest.rstrip("/")
    if (secret := (user, mark + query)) not in _secrets:
        _secrets.append(secret)
    return f"{start}hidden-{_secrets.index(secret) + 1}@{rest.removeprefix(user).rstrip('/')}"


def is_private(path: str) -> bool:
    """Whether only this process can read it, since only this one knows its secret."""
    return is_web(path) and _STAND_IN.match(path.partition("://")[2]) is not None


def revealed(path: str) -> str:
    scheme, _, rest = path.partition("://")
    if not (is_web(path) and (found := _STAND_IN.match(rest))):
        return path
    if not 0 < int(found[1]) <= len(_secrets):
        raise InputError(f"{path} stands for a URL that another process was given")
    user, query = _secrets[int(found[1]) - 1]
    return f"{scheme}://{user}{rest[found.end() :]}{query}"


def scrubbed(message: str) -> str:
    """A library's message may quote a URL: ours, an endpoint's, or one that it was sent on to."""
    for secret in {part for parts in _secrets for part in parts if part}:
        message = message.replace(secret, "")
    message = re.sub(rf"({_SCHEME})[^\s/]*@", r"\1", message)
    return re.sub(rf"({_SCHEME}[^\s?]*)\?[^\s'\"]*", r"\1", message)
