from unittest.mock import Mock

import pytest

from browsercrawl.errors import StorageError
from browsercrawl.util.retry import OutageError, RetryPolicy

OUTAGE = OutageError("The server is down.")


def test_call_is_retried_with_one_warning():
    function, warnings = Mock(side_effect=[OUTAGE, OUTAGE, "result"]), []
    assert RetryPolicy(600, on_outage=warnings.append).call_with_retry(function) == "result"
    assert warnings == ["The server is down. Trying again for up to 600 s (cluster.outage)."]


def test_other_errors_are_not_retried():
    function = Mock(side_effect=[OUTAGE, StorageError("The disk is full.")])
    with pytest.raises(StorageError, match="disk is full"):
        RetryPolicy(600).call_with_retry(function)


def test_cancellation_ends_the_retries():
    function = Mock(side_effect=OUTAGE)
    with pytest.raises(OutageError):
        RetryPolicy(600, is_cancelled=lambda: function.call_count == 3).call_with_retry(function)
    assert function.call_count == 3


def test_calls_after_a_timeout_are_not_retried():
    policy, function = RetryPolicy(0.001), Mock(side_effect=OUTAGE)
    with pytest.raises(OutageError):
        policy.call_with_retry(function)
    function.reset_mock()
    with pytest.raises(OutageError):
        policy.call_with_retry(function)
    assert function.call_count == 1
