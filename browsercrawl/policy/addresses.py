"""The IP addresses that the proxy may connect to. Pages are untrusted, so private addresses are blocked."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from browsercrawl.model import Verdict

Address = IPv4Address | IPv6Address

# NAT64 and IPv4-mapped addresses.
_IPV4_EMBEDDING_NETWORKS = [IPv6Network("64:ff9b::/96"), IPv6Network("::ffff:0:0/96")]
_PUBLIC_IPV6 = IPv6Network("2000::/3")


def parse_effective_address(text: str) -> Address:
    """Parse an IP address. If an IPv6 address embeds an IPv4 destination, return that destination."""
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv4Address):
        return address
    if any(address in network for network in _IPV4_EMBEDDING_NETWORKS):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address


def is_public_address(address: Address) -> bool:
    return (
        address.is_global and not address.is_multicast and (address.version == 4 or address in _PUBLIC_IPV6)
    )


def _get_endpoint_key(address: Address, port: int) -> tuple[Address, int]:
    return address, 80 if port == 443 else port  # a site that moves to HTTPS is the same site


class AddressGuard:
    def __init__(self, allowed_networks: Iterable[IPv4Network | IPv6Network]) -> None:
        self._allowed_networks = list(allowed_networks)
        self._seed_endpoints: set[tuple[Address, int]] = set()

    def allow_seed_address(self, address: Address, port: int) -> None:
        if not (is_public_address(address) or address.is_link_local):
            self._seed_endpoints.add(_get_endpoint_key(address, port))

    def check_address(self, address: Address, port: int) -> Verdict:
        if is_public_address(address):
            return Verdict(True, "public")
        if _get_endpoint_key(address, port) in self._seed_endpoints:
            return Verdict(True, "a seed's address")
        if any(address in network for network in self._allowed_networks):
            return Verdict(True, "allowed by --allow-private")
        network = f"{address}/{address.max_prefixlen}"
        return Verdict(False, f"to reach port {port} of {address}, pass --allow-private {network}")
