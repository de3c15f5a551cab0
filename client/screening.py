"""Which addresses may be called when a caller chose the URL, and the transport that calls no other."""

import asyncio
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

import httpx2

_LOOKUP_SECONDS = 15
_NAT64 = IPv6Network("64:ff9b::/96")


class Forbidden(Exception):
    """The message never quotes the URL, which may hold a secret."""


@dataclass(frozen=True)
class Screen:
    hosts: Sequence[str]
    """If any are given, the only hosts that are called. `*` is a wildcard."""
    networks: Sequence[IPv4Network | IPv6Network]
    """Private networks that may be called all the same, over plain HTTP too."""
    prefix: str
    """Of the two variables that set these."""

    def refusal(self, address: IPv4Address | IPv6Address, scheme: str) -> str | None:
        """Why an address may not be called, if it may not."""
        if isinstance(address, IPv6Address):
            carried = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
            address = address.ipv4_mapped or address.sixtofour or carried or address
        if any(address in network for network in self.networks):
            return None
        site_local = isinstance(address, IPv6Address) and address.is_site_local
        if not address.is_global or address.is_multicast or address.is_reserved or site_local:
            return f"its address is private; the operator can allow it in {self.prefix}NETWORKS"
        return None if scheme == "https" else "it must begin with https://"

    async def addresses(self, given: str | httpx2.URL) -> list[str]:
        """Those of the URL's host, all allowed. Raises Forbidden, or OSError if the host is unknown."""
        try:
            url = httpx2.URL(given)
            host = url.raw_host.decode("ascii")
            host.encode("idna")
        except (httpx2.InvalidURL, UnicodeError):
            raise Forbidden("it is not a URL") from None
        if url.scheme not in ("http", "https") or not host or url.userinfo or not 0 < (url.port or 1) < 2**16:
            raise Forbidden("it must be an https:// URL with a host, and with no credentials in it")
        if self.hosts and not any(fnmatchcase(host, each.lower()) for each in self.hosts):
            raise Forbidden(f"its host is not in the operator's {self.prefix}HOSTS")
        try:
            found = [ip_address(host)]
        except ValueError:
            lookup = asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
            found = [ip_address(each[4][0]) for each in await asyncio.wait_for(lookup, _LOOKUP_SECONDS)]
        for address in found:
            if why := self.refusal(address, url.scheme):
                raise Forbidden(why)
        return [str(address) for address in found]


class ScreenedTransport(httpx2.AsyncBaseTransport):
    """It connects to an address that was just screened, so DNS gets no second say. It takes no proxy."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        # One for each host, or a connection that was verified for one name could serve another.
        self._transports: dict[bytes, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        host, body = request.url.raw_host, await request.aread()
        extensions = {**request.extensions, "sni_hostname": host.decode()}
        for address in await self._screen.addresses(request.url):
            if host not in self._transports:
                self._transports[host] = httpx2.AsyncHTTPTransport()
            url = request.url.copy_with(host=address)
            pinned = httpx2.Request(
                request.method, url, content=body, headers=request.headers, extensions=extensions
            )
            try:
                return await self._transports[host].handle_async_request(pinned)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
        raise httpx2.ConnectError("None of its addresses takes a connection.")

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()
