import json

import pytest

from browsercrawl.errors import UsageError
from browsercrawl.settings.loading import load_settings
from browsercrawl.settings.login_state import read_cookies_txt, read_login_state, read_storage_state
from browsercrawl.settings.model import Settings

CLEAN = """# Netscape HTTP Cookie File
#HttpOnly_.example.org\tTRUE\t/\tTRUE\t4102444800\tsid\ts3cret=a b
www.example.org\tFALSE\t/shop\tFALSE\t0\tbasket\t
"""
SID = {"name": "sid", "value": "s3cret=a b", "domain": ".example.org", "path": "/", "expires": 4102444800}
BASKET = {"name": "basket", "value": "", "domain": "www.example.org", "path": "/shop", "expires": -1}


@pytest.fixture
def write_file(tmp_path):
    def save(content):
        (tmp_path / "saved").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "saved"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\t", "    "),
        CLEAN.replace("TRUE", "true").replace("_.example", "_EXAMPLE"),
        CLEAN.replace("www.example.org", "www.example.org:8443"),
        CLEAN.replace("\t0\t", "\t\t").replace("4800", "4800.0"),
    ],
    ids=["clean", "Notepad", "BOM", "pasted", "letter case", "wget", "Python"],
)
def test_cookie_file_variants_are_parsed(write_file, text):
    assert read_cookies_txt(write_file(text))["cookies"] == [
        SID | {"httpOnly": True, "secure": True},
        BASKET | {"httpOnly": False, "secure": False},
    ]


def test_cookie_attributes_are_normalized_for_chromium(write_file):
    line = ".example.org\tTRUE\t/\tFALSE\t13400000000000000\t__Host-id\t1"
    (cookie,) = read_cookies_txt(write_file(line))["cookies"]
    assert (cookie["domain"], cookie["secure"], cookie["expires"]) == ("example.org", True, 253402300799)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_cookies_txt, "# mine\nsid=s3cret", "Line 2 .* seven columns"),
        (read_cookies_txt, '[{"value": "s3cret"}]', "is JSON"),
        (read_cookies_txt, CLEAN.replace("a b", "a;b"), "Browsers reject line 2"),
        (read_storage_state, CLEAN, "give it as `cookies`"),
        (read_storage_state, json.dumps({"cookies": [{"value": "s3cret"}]}), "cookies.0.name"),
    ],
)
def test_invalid_file_error_omits_the_content(write_file, read, text, message):
    with pytest.raises(UsageError, match=message) as error:
        read(write_file(text))
    assert "s3cret" not in str(error.value)


def test_expired_login_is_rejected(write_file):
    with pytest.raises(UsageError, match="no cookie that is still valid"):
        read_login_state(Settings(cookies=write_file("example.org\tFALSE\t/\tFALSE\t1000\tsid\t1")))


def test_seed_containing_a_session_id_is_rejected(write_file):
    session = "0123456789abcdef0123"
    cookies = write_file(f"example.org\tFALSE\t/\tFALSE\t0\tsid\t{session}")
    settings = load_settings(values={"cookies": cookies, "seeds": [f"https://example.org/?s={session}"]})
    with pytest.raises(UsageError, match="Seed 1 contains the value of the cookie `sid`"):
        read_login_state(settings)
