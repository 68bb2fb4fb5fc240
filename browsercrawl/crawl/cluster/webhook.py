"""Posts a crawl's summary to the `webhook` URL."""

import asyncio
import json
from typing import Any

from pydantic import SecretStr

from browsercrawl import __version__

_RETRY_DELAYS = (1, 4)
_TIMEOUT = 10


async def post_webhook(url: SecretStr, payload: dict[str, Any]) -> str | None:
    """Return an error message, or None on success. It omits `url`, which often contains a token."""
    import httpx
    import tenacity

    def is_retryable(error: BaseException) -> bool:
        if isinstance(error, httpx.HTTPStatusError):
            response = error.response
            return response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS
        return isinstance(error, httpx.HTTPError | TimeoutError)

    @tenacity.retry(
        retry=tenacity.retry_if_exception(is_retryable),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, _RETRY_DELAYS)),
        stop=tenacity.stop_after_attempt(len(_RETRY_DELAYS) + 1),
        reraise=True,
    )
    async def send_request(client: httpx.AsyncClient, body: str) -> None:
        async with (
            asyncio.timeout(_TIMEOUT),
            client.stream("POST", url.get_secret_value(), content=body, timeout=None) as response,
        ):
            response.raise_for_status()

    headers = {"Content-Type": "application/json", "User-Agent": f"browsercrawl/{__version__}"}
    try:
        async with httpx.AsyncClient(headers=headers) as client:
            await send_request(client, json.dumps(payload, default=str))
    except httpx.HTTPStatusError as error:
        return f"Webhook POST failed: HTTP {error.response.status_code}."
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        return f"Webhook POST failed: no response ({type(error).__name__})."
    return None
