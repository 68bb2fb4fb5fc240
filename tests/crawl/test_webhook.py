import asyncio
import socket

import pytest
from pydantic import SecretStr

from browsercrawl.crawl.cluster import webhook


@pytest.fixture(autouse=True)
def disable_retry_delays(monkeypatch):
    monkeypatch.setattr(webhook, "_RETRY_DELAYS", (0, 0))


@pytest.mark.parametrize(
    ("statuses", "expected_error"),
    [
        ([200], None),
        ([503, 429, 200], None),
        ([500, 500, 502], "Webhook POST failed: HTTP 502."),
        ([404], "Webhook POST failed: HTTP 404."),
        ([302], "Webhook POST failed: HTTP 302."),
    ],
)
def test_only_temporary_errors_are_retried(server, statuses, expected_error):
    remaining_statuses = list(statuses)
    server.routes["/hook"] = lambda handler: handler.reply("", status=remaining_statuses.pop(0))
    assert asyncio.run(webhook.post_webhook(SecretStr(server.url("/hook")), {})) == expected_error
    assert server.paths == ["/hook"] * len(statuses)


def test_connection_error_omits_the_url():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        url = SecretStr(f"http://127.0.0.1:{unused_socket.getsockname()[1]}/token")
        error_message = asyncio.run(webhook.post_webhook(url, {}))
    assert error_message == "Webhook POST failed: no response (ConnectError)."
