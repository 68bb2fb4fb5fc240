"""Retries calls to PostgreSQL and S3 during an outage."""

from collections.abc import Callable

from browsercrawl.errors import StorageError

_INITIAL_DELAY, _MAX_DELAY = 0.1, 2.0


class OutageError(StorageError):
    """A server is unavailable, and a later attempt may succeed."""


class RetryPolicy:
    """Retries with exponential backoff for `timeout` seconds, or until `is_cancelled` returns True.

    `on_outage` receives one warning per retried call. Both callbacks run on the caller's thread.
    """

    def __init__(
        self,
        timeout: float = 0,
        *,
        is_cancelled: Callable[[], bool] = lambda: False,
        on_outage: Callable[[str], object] = lambda _: None,
    ) -> None:
        self.timeout = timeout
        self.is_cancelled = is_cancelled
        self.on_outage = on_outage

    def cancel(self) -> None:
        """Stop retrying, in the current call and in all later ones."""
        self.timeout = 0

    def call_with_retry[T](self, function: Callable[[], T]) -> T:
        """Call `function` until it does not raise OutageError. Blocks between attempts."""
        try:
            return function()
        except OutageError as error:
            if not self.timeout or self.is_cancelled():
                raise
            self.on_outage(f"{error} Trying again for up to {self.timeout:,.0f} s (cluster.outage).")

        import tenacity  # slow to import, so only an outage loads it

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(OutageError),
            wait=tenacity.wait_exponential(_INITIAL_DELAY, _MAX_DELAY),
            stop=lambda state: (state.seconds_since_start or 0) >= self.timeout or self.is_cancelled(),
            reraise=True,
        )
        try:
            return retrying(function)
        except OutageError:
            self.cancel()  # otherwise each call during shutdown would wait for the full timeout again
            raise
