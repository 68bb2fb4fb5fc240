from ipaddress import ip_network

import pytest

from browsercrawl.policy.addresses import AddressGuard, parse_effective_address

PRIVATE = """127.0.0.2 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1
    255.255.255.255 ::1 :: fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1
    64:ff9b:1::1 2002:a00:1:: 2001:0:4136:e378:8000:63bf:3fff:fdd2"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_private_address_is_refused_with_the_option_that_allows_it(address):
    verdict = AddressGuard([]).check_address(parse_effective_address(address), 80)
    assert not verdict.allowed
    suggested = ip_network(verdict.reason.partition("--allow-private ")[2])
    assert AddressGuard([suggested]).check_address(parse_effective_address(address), 80).allowed


@pytest.mark.parametrize(
    "address", ["93.184.215.14", "2606:2800::1", "::ffff:93.184.215.14", "64:ff9b::5db8:d70e"]
)
def test_public_address_is_allowed(address):
    assert AddressGuard([]).check_address(parse_effective_address(address), 22).allowed


def test_seed_allows_its_endpoint_unless_link_local():
    guard, intranet, link_local = (
        AddressGuard([]),
        parse_effective_address("10.0.0.5"),
        parse_effective_address("169.254.1.1"),
    )
    guard.allow_seed_address(intranet, 80)
    guard.allow_seed_address(link_local, 80)
    assert [guard.check_address(intranet, port).allowed for port in (80, 443, 8080)] == [True, True, False]
    assert not guard.check_address(link_local, 80).allowed
