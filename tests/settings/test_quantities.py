import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.settings.quantities import parse_count, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0.25", 0.25), ("0,5", 0.5), ("250ms", 0.25), ("1h30m", 5400), ("2 Days", 172_800), ("1:02:03", 3723)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "size"),
    [("512", 512), ("500kB", 500_000), ("1,5 gb", 1_500_000_000), ("2GiB", 2**31), ("1,000,000", 10**6)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("parse", "text"), [(parse_duration, "1,500"), (parse_size, "1,500 MB"), (parse_count, "1.500")]
)
def test_ambiguous_separator_is_rejected(parse, text):
    with pytest.raises(ValueError, match="thousands or decimals"):
        parse(text)


@given(st.integers(0, 10**12), st.sampled_from([",", " ", "_", "'", ""]))
def test_thousands_may_be_grouped(number, separator):
    assert parse_count(f"{number:,}".replace(",", separator)) == number
