"""How the crawler identifies itself, in the User-Agent header and in warcinfo records."""

import platform
from datetime import datetime

from browsercrawl import __version__
from browsercrawl.settings.model import Settings
from browsercrawl.settings.page import EMULATION_SETTINGS


def get_product_token(settings: Settings) -> str:
    """Returns the text that is appended to the browser's user agent."""
    return f"browsercrawl/{__version__}" + (f" (+{settings.contact})" if settings.contact else "")


def get_fallback_user_agent(settings: Settings) -> str:
    return settings.user_agent or f"Mozilla/5.0 (compatible) {get_product_token(settings)}"


def make_warcinfo(settings: Settings, user_agent: str, browser_version: str | None) -> dict[str, str]:
    timezone = settings.page.timezone or datetime.now().astimezone().tzname()
    connection = "through an upstream proxy" if settings.proxy else "direct"
    if domains := [name for name, entry in settings.overrides.items() if "proxy" in entry.model_fields_set]:
        connection += f", with another `proxy` setting for {', '.join(domains)}"
    vantage = [settings.vantage, connection, f"locale {settings.page.locale}", f"time zone {timezone}"]
    operator = [settings.operator, settings.contact, settings.email]
    fields = {
        "browser": f"Chromium {browser_version}" if browser_version else "none",
        "platform": f"{platform.system()}, Python {platform.python_version()}",
        "operator": ", ".join(filter(None, operator)) or "not stated",
        "robots": settings.robots,
        "vantage": "; ".join(filter(None, vantage)),
        "page-emulation": settings.page.model_dump_json(include=EMULATION_SETTINGS),
        "isPartOf": settings.collection,
        "http-header-user-agent": user_agent,
        "http-header-from": settings.email,
        "scope": settings.scope if settings.follow_links else "the seeds alone",
        "certificate-check": _describe_certificate_check(settings),
    }
    return {name: value for name, value in fields.items() if value}


def _describe_certificate_check(settings: Settings) -> str:
    default, overridden = (
        ("failures accepted", "enforced") if settings.insecure else ("enforced", "failures accepted")
    )
    exceptions = [
        domain
        for domain in settings.overrides
        if settings.for_url(f"https://{domain}/").insecure != settings.insecure
    ]
    return f"{default}, but {overridden} for {', '.join(exceptions)}" if exceptions else default
