import pytest

from tests.browser.harness import BrowserHarness


@pytest.fixture(scope="module")
def site(new_server):
    return new_server()


@pytest.fixture(scope="module")
def harness(tmp_path_factory, site):
    with BrowserHarness(tmp_path_factory.mktemp("harness"), site.url()) as harness:
        yield harness
