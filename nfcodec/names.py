"""Names of files and URLs, and how they are shown without their credentials."""

import os
import re
from urllib.parse import unquote

_URL = re.compile(r"([\w+.-]+::)*[A-Za-z][\w+.-]+://")
# GDAL's other form of a URL, whose query may hold headers and passwords.
_GDAL_QUERY_URL = re.compile(r"/vsicurl\?(?:\S*&)?url=([^&\s\"]+)")
_SECRETS = [
    # A user and a password, which people do type with a slash or an @ in it.
    re.compile(r"\w\w:/{1,2}(?P<secret>[^\s/?]*@|[^\s/:@]+:(?!\d*/|:)[^\s@]*@)"),
    # A query. It ends before the next link of an fsspec chain, or before a sentence's punctuation.
    re.compile(r"(?:(?:\w\w:/|/vsi)[^\s?]*|\.\w+(?=\?[\w.-]+=))(?P<secret>\?[^\s\"]+?)(?=::|\"|[',.:;)]*(?:\s|$))"),
    # A database's connection string.
    re.compile(r"(?i)(?P<secret>\b(?:password|pwd|api_?key)=(?:'[^']*'|\S+?(?=[,.:;]?(?:\s|$))))"),
]
# A shorter piece of a secret could be part of an ordinary word.
MIN_SECRET_LENGTH = 4


def is_url(location: object) -> bool:
    """Whether it is a URL, or an fsspec chain such as `simplecache::https://...`."""
    return isinstance(location, str) and _URL.match(location) is not None


def is_nfz_name(location: object) -> bool:
    name = str(os.fspath(location)) if isinstance(location, str | os.PathLike) else ""
    if is_url(name):
        first_link = next(link for link in name.split("::") if "://" in link)
        name = first_link.partition("?")[0]
    return name.lower().endswith(".nfz")


def _secrets_of(location: str) -> list[str]:
    """Unlike in a message, here it is known where the URL ends."""
    if not (is_url(location) or location.startswith("/vsi")):
        return []
    address, *query = re.split(r"(?=\?)|(?=#.*=)", location, maxsplit=1)
    return [*query, *re.findall(r"://([^/:@]+:(?!\d*/|:).*@)", address)]


def _without_url_secrets(name: str) -> str:
    if url := re.match(r"/vsicurl\?(?:.*&)?url=([^&]+)", name):
        name = f"/vsicurl/{unquote(url[1])}"
    for secret in _secrets_of(name):
        name = name.replace(secret, "")
    return name


def redact(text: str) -> str:
    """Remove passwords and query tokens from a file's name, a URL or a message.

    Args:
        text: Any text. One with no credentials comes back as it is.
    """
    if " " not in text.partition("?")[0] and ": " not in text:  # It is a name, and not a message that starts with one.
        text = _without_url_secrets(text)
    text = _GDAL_QUERY_URL.sub(lambda found: f"/vsicurl/{unquote(found[1]).partition('?')[0]}?query", text)
    for pattern in _SECRETS:
        while found := pattern.search(text):
            secret = found["secret"]
            text = text[: found.start("secret")] + text[found.end("secret") :]
            # GDAL's messages repeat a name from its last slash on, even if that slash is inside a token.
            tail = secret.rpartition("/")[2]
            if len(tail) >= MIN_SECRET_LENGTH:
                text = text.replace(secret, "").replace(tail, "")
    return text


def without_secrets_of(location: str, text: str) -> str:
    for secret in _secrets_of(location):
        # GDAL's messages repeat a name from its last slash on, and repeat single options.
        pieces = [secret, secret.rpartition("/")[2], *re.findall(r"=([^&]*)", secret)]
        for piece in [piece for piece in pieces if len(piece) >= MIN_SECRET_LENGTH or piece == secret]:
            text = text.replace(piece, "")
    return text


def display_name(location: str | os.PathLike[str]) -> str:
    """The name under which a location appears in every message, report and picture."""
    name = _without_url_secrets(os.fspath(location))
    return name if os.path.lexists(name) else redact(name)
