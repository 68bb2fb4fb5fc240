import pytest

from tests.console.console_client import ConsoleClient


@pytest.fixture(scope="module")
def console(cli, tmp_path_factory):
    """A console whose jobs may reach 127.0.0.1, and no other private address."""
    with ConsoleClient(cli, tmp_path_factory.mktemp("crawls"), "--allow-private", "127.0.0.1/32") as client:
        yield client
