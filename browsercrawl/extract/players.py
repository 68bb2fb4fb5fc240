"""Finds the signs of a hosted video player in a page's markup."""

import json
import re
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser

from browsercrawl.util.urls import normalize_url

_ANY_SIGN = re.compile(r"<iframe|<video|og:video|twitter:player|VideoObject")  # saves parsing most pages
_PLAYER_URL = re.compile(r"(?<![a-z])(?:embed|player|videos?|watch)(?![a-z])", re.IGNORECASE)
_MEDIA_PERMISSIONS = re.compile("autoplay|encrypted-media|picture-in-picture")
_VIDEO_METADATA = 'meta[property^="og:video"], meta[name="twitter:player"], [itemtype$="/VideoObject"]'


class Player(NamedTuple):
    url: str  # of the document that has the video
    selector: str  # of the element that a replay replaces with it


def find_players(markup: str, page_url: str) -> list[Player]:
    """The frames that look like players. Without any, the page itself if it declares or streams a video."""
    if not _ANY_SIGN.search(markup):
        return []
    tree, players = LexborHTMLParser(markup), {}
    base = tree.css_first("base[href]")
    base_url = normalize_url((base and base.attributes["href"]) or page_url, page_url) or page_url
    for frame in tree.css("iframe[src]"):
        source, attributes = (frame.attributes["src"] or "").strip(), frame.attributes
        permissions = attributes.get("allow") or ""
        is_fullscreen = "allowfullscreen" in attributes or "fullscreen" in permissions
        is_player = _MEDIA_PERMISSIONS.search(permissions) or is_fullscreen or _PLAYER_URL.search(source)
        if source and is_player and (url := normalize_url(source, base_url)):
            # A replay rewrites the start of the attribute.
            tail = re.sub(r"^(?:https?:)?[./]*", "", source)
            players[url] = Player(url, f"iframe[src$={json.dumps(tail, ensure_ascii=False)}]")
    has_video = tree.css_first(f'{_VIDEO_METADATA}, video[src^="blob:"]') or any(
        '"VideoObject"' in script.text() for script in tree.css('script[type="application/ld+json"]')
    )
    return list(players.values()) or ([Player(page_url, "video")] if has_video else [])
