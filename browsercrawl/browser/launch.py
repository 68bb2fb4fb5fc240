"""Finds the Chromium executable, and builds its command line and proxy options."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.request_log import LISTEN_HOST

if TYPE_CHECKING:
    from playwright.async_api import ProxySettings

# The headless shell comes first everywhere, as it needs about a third less CPU.
_EXECUTABLE_NAMES = (
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome-stable",
    "google-chrome",
)
_PLAYWRIGHT_INSTALL_GLOBS = (
    "chromium_headless_shell-*/*/*headless?shell",
    "chromium-*/*/chrome",
    "chromium-*/*/*.app/Contents/MacOS/*",
)

# Playwright turns the pop-up blocker off. With it on, a page needs a user's gesture to open a window.
IGNORED_DEFAULT_ARGS = ["--disable-popup-blocking"]
# A process for each site, so that a third party's frame shares no memory with a logged-in page.
SITE_ISOLATION_ARG = "--site-per-process"

_DISABLED_FEATURES = (
    # Chromium's background traffic.
    "AimEnabled",
    "AutofillServerCommunication",
    "CertificateTransparencyComponentUpdater",
    "LensOverlay",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PreconnectToSearch",
    "Translate",
    "WebRtcHideLocalIpsWithMdns",
    # Requests that the page did not make, or not in this form.
    "CompressionDictionaryTransportBackend",
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsUpgrades",
    "NetworkErrorLogging",
    "Prerender2",
    "Reporting",
    # A tab keeps its renderer from page to page, and only site isolation adds others.
    "BackForwardCache",
    "IsolateOrigins",
    "IsolateSandboxedIframes",
    "OriginKeyedProcessesByDefault",
    "ProactivelySwapBrowsingInstance",
    "RenderDocument",
    "SpareRendererForSitePerProcess",
    # These break DevTools, or would show the previous page in a screenshot.
    "AvoidCorsURLLoaderRestartOnRedirect",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "PaintHolding",
    "ThirdPartyStoragePartitioning",
)
_POINTER_SETTINGS = "primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4"
# Most visits end before optimizing compilation pays off. V8's defaults are 500 and 3000.
_V8_TIERING_FLAGS = "--invocation-count-for-maglev=3000 --invocation-count-for-turbofan=30000"


def find_chromium(configured_path: Path | None, *, headed: bool = False) -> Path:
    """`configured_path` or $BROWSERCRAWL_BROWSER, else a Chromium on PATH, else Playwright's.

    `headed` skips the headless shells, which cannot show a window.
    """
    if requested := configured_path or os.environ.get("BROWSERCRAWL_BROWSER"):
        if executable := shutil.which(Path(requested).absolute()) or shutil.which(requested):
            return Path(executable)
        raise UsageError(
            f"The browser {requested} is not an executable file. Give Chromium's path to --browser."
        )
    for candidate in _list_executable_candidates():
        if (executable := shutil.which(candidate)) and not (headed and "headless" in Path(executable).name):
            return Path(executable)
    package = "chromium" if headed else "chromium-headless-shell"
    raise BrowsercrawlError(
        f"No Chromium was found. Install one with `apt install {package}` or "
        f"`{sys.executable} -m playwright install {package}`, or give its path to --browser."
    )


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _list_executable_candidates() -> Iterator[str | Path]:
    yield from _EXECUTABLE_NAMES
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or default).expanduser()
    installs = Path(os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or cache / "ms-playwright")
    for pattern in _PLAYWRIGHT_INSTALL_GLOBS:
        yield from sorted(installs.glob(pattern), key=lambda path: path.stat().st_mtime, reverse=True)


def get_proxy_options(proxy_url: str) -> ProxySettings:
    """Route all requests of a context through `proxy_url`, including those to loopback addresses."""
    return {"server": proxy_url, "bypass": "<-loopback>"}


def get_launch_args(spki: str, *, site_isolation: bool) -> list[str]:
    """Each switch replaces Playwright's switch of the same name."""
    return [
        f"--ignore-certificate-errors-spki-list={spki}",
        # Only tabs have a working proxy. No host name resolves, so all other traffic fails.
        "--proxy-server=http://nowhere.invalid",
        "--proxy-bypass-list=<-loopback>",
        f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LISTEN_HOST}",
        "--disable-gpu",  # emulating one costs more than drawing without; WebGL still works
        "--disable-quic",
        "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
        "--webrtc-ip-handling-policy=disable_non_proxied_udp",
        "--disable-domain-reliability",
        "--no-pings",
        "--block-new-web-contents",
        SITE_ISOLATION_ARG if site_isolation else "--disable-site-isolation-trials",
        f"--js-flags={_V8_TIERING_FLAGS}",
        f"--disable-features={','.join(_DISABLED_FEATURES)}",
        f"--blink-settings=lazyLoadEnabled=false,dnsPrefetchingEnabled=false,{_POINTER_SETTINGS}",
    ]
