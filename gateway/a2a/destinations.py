"""Which URLs a push may go to, and the request that goes to no other."""

import asyncio
import socket
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

import httpx2

from .settings import A2aSettings

_SECONDS = 15
_NAT64 = IPv6Network("64:ff9b::/96")


class Forbidden(Exception):
    """The message never quotes the URL, which may hold a secret."""


def refusal(address: IPv4Address | IPv6Address, scheme: str, settings: A2aSettings) -> str | None:
    """Why an address may not be called, if it may not."""
    if isinstance(address, IPv6Address):
        carried = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or carried or address
    if any(address in network for network in settings.push_networks):
        return None
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    if not address.is_global or address.is_multicast or address.is_reserved or site_local:
        return "its address is private; the operator can allow it in WAKEFUL_A2A_PUSH_NETWORKS"
    return None if scheme == "https" else "it must begin with https://"


async def screened(text: str, settings: A2aSettings) -> tuple[httpx2.URL, list[str]]:
    """The URL and its addresses, all of them allowed. Raises Forbidden, or OSError if its host is unknown."""
    try:
        url = httpx2.URL(text)
        host = url.raw_host.decode("ascii")
        host.encode("idna")
    except (httpx2.InvalidURL, UnicodeError):
        raise Forbidden("it is not a URL") from None
    if url.scheme not in ("http", "https") or not host or url.userinfo or not 0 < (url.port or 1) < 2**16:
        raise Forbidden("it must be an https:// URL with a host, and with no credentials in it")
    if settings.push_hosts and not any(fnmatchcase(host, each.lower()) for each in settings.push_hosts):
        raise Forbidden("its host is not in the operator's WAKEFUL_A2A_PUSH_HOSTS")
    try:
        addresses = [ip_address(host)]
    except ValueError:
        lookup = asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        addresses = [ip_address(each[4][0]) for each in await asyncio.wait_for(lookup, _SECONDS)]
    for address in addresses:
        if why := refusal(address, url.scheme, settings):
            raise Forbidden(why)
    return url, [str(address) for address in addresses]


async def post(text: str, body: bytes, headers: dict[str, str], settings: A2aSettings) -> int:
    """Returns the status. It connects to an address that was just screened, so DNS gets no second say."""
    url, addresses = await screened(text, settings)
    extensions = {"sni_hostname": url.raw_host.decode(), "timeout": {"connect": _SECONDS / 3}}
    headers = headers | {"Host": url.netloc.decode()}
    # A bare transport follows no redirect, takes no proxy from the environment and logs no URL.
    async with asyncio.timeout(_SECONDS), httpx2.AsyncHTTPTransport() as transport:
        for address in addresses:
            pinned = url.copy_with(host=address)
            request = httpx2.Request("POST", pinned, content=body, headers=headers, extensions=extensions)
            try:
                response = await transport.handle_async_request(request)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
            await response.aclose()
            return response.status_code
    raise ConnectionError
