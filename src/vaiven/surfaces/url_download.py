"""Downloads a caller-supplied URL, with SSRF protection.

The check applies to the IP address that a socket is about to connect to. That is after DNS and on
every redirect, so DNS rebinding has no second lookup to exploit.
"""

import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any, BinaryIO
from urllib.parse import unquote

from vaiven.core.errors import Refused
from vaiven.core.size_limits import TransferTooLarge

type Networks = Sequence[IPv4Network | IPv6Network]

DOWNLOAD_TIMEOUT_SECONDS = 30
_MAX_REDIRECTS = 5
_NAT64 = IPv6Network("64:ff9b::/96")
_AZURE_HOST = IPv4Address("168.63.129.16")  # A public address, but it routes to each VM's host.
_HEADERS = {"user-agent": "Vaiven", "accept-encoding": "identity"}


def is_ip_allowed(host: str, allowed_networks: Networks) -> bool:
    address = ip_address(host.partition("%")[0])
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    if any(address in network for network in allowed_networks):
        return True
    is_site_local = isinstance(address, IPv6Address) and address.is_site_local
    is_special = (
        address.is_multicast or address.is_reserved or is_site_local or address == _AZURE_HOST
    )
    return address.is_global and not is_special


async def download_url(
    url: str, output_file: BinaryIO, max_bytes: int, allowed_networks: Networks
) -> str:
    """Write the file at `url`, of up to `max_bytes`, to `output_file` and return its name."""
    import aiohttp

    if not url.lower().startswith(("http://", "https://")):
        raise _build_download_error("its address must start with https:// or http://")
    is_blocked = False

    def create_checked_socket(address_info: tuple[Any, ...]) -> socket.socket:
        nonlocal is_blocked
        if not is_ip_allowed(address_info[4][0], allowed_networks):
            is_blocked = True
            raise PermissionError("private address")
        return socket.socket(*address_info[:3])

    try:
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(socket_factory=create_checked_socket),
                timeout=aiohttp.ClientTimeout(total=DOWNLOAD_TIMEOUT_SECONDS),
                headers=_HEADERS,
            ) as session,
            session.get(url, max_redirects=_MAX_REDIRECTS + 1) as response,
        ):
            if response.status != 200:
                raise _build_download_error(f"its server answered with status {response.status}")
            disposition = response.content_disposition
            file_name = (disposition and disposition.filename) or unquote(response.url.raw_name)
            _check_size(response.content_length or 0, max_bytes, file_name)
            async for chunk in response.content.iter_chunked(2**16):
                output_file.write(chunk)
                _check_size(output_file.tell(), max_bytes, file_name)
            return file_name
    except TimeoutError:
        raise _build_download_error(
            f"it took longer than {DOWNLOAD_TIMEOUT_SECONDS} seconds"
        ) from None
    except aiohttp.TooManyRedirects:
        raise _build_download_error(f"it was redirected more than {_MAX_REDIRECTS} times") from None
    except aiohttp.ClientError, ValueError:
        if is_blocked:
            cause = "The file's address is private, and not in server.allowed_private_networks."
            raise Refused("address_not_allowed", cause) from None
        raise _build_download_error("its address is malformed or does not answer") from None


def _check_size(size: int, max_bytes: int, file_name: str) -> None:
    if size > max_bytes:
        raise TransferTooLarge(max_bytes, file_name)


def _build_download_error(cause: str) -> Refused:
    return Refused("fetch_failed", f"The file could not be fetched: {cause}.")
