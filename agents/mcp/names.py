"""Names for MCP tools. One never depends on which other tools or servers happen to be up."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Collection
from urllib.parse import urlsplit

from ..tools import NAME_CHARS
from .servers import McpServer

_INVALID = re.compile(r"[^a-zA-Z0-9_-]")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:8]


def by_name(servers: list[McpServer], warn: Callable[[str], None]) -> dict[str, McpServer]:
    """Each server under a name of its own, in the order of those names."""
    labels = Counter(server.label for server in servers)
    named: dict[str, McpServer] = {}
    for server in servers:
        name = server.label
        if server.name is None and labels[name] > 1:
            # Not the query or the user: a key that is rotated must not rename the tools.
            url = urlsplit(server.url or "")
            name += "_" + digest(url.hostname, url.port, url.path, server.command, list(server.args))
        if named.setdefault(name, server) != server:
            warn(f'Two MCP servers are named "{name}", so the second is left out. Give each its own name.')
    return dict(sorted(named.items()))


def tool_name(server: str, tool: str, taken: Collection[str]) -> str:
    """`server__tool`; or, if that is invalid, ambiguous or taken, a form of it that ends in a hash."""
    plain = f"{server}__{tool}"
    unambiguous = plain.partition("__")[0] == server
    if unambiguous and len(plain) <= NAME_CHARS and not _INVALID.search(plain) and plain not in taken:
        return plain
    suffix = "_" + digest(server, tool)
    return _INVALID.sub("_", f"{server[:20]}__{tool}")[: NAME_CHARS - len(suffix)] + suffix
