"""Detects bot challenges, such as CAPTCHA pages, that are served instead of the requested page."""

import re

from browsercrawl.model import Exchange, Rendering

_MAX_CHALLENGE_TEXT_LENGTH = 1500  # distinguishes a challenge from an article about challenges
_MAX_CHALLENGE_LINKS = 8
_CHALLENGE_HEADERS = {
    "cf-mitigated": ("challenge",),
    "x-amzn-waf-action": ("challenge", "captcha"),
    "x-vercel-mitigated": ("challenge",),
}
_CHALLENGE_TITLE = re.compile(
    r"just a moment\W*$|attention required|are you a (ro)?bot|(ro)?bot (check|verification|challenge)"
    r"|human verification|security (check|checkpoint)\W*$|pardon our interruption|ddos-guard"
    r"|access to this page has been denied|captcha( challenge| required)?\W*$|making sure you.re not a bot",
    re.IGNORECASE,
)
_CHALLENGE_TEXT = re.compile(
    r"(verify(ing)?|confirm|prove|mak(e|ing) sure)( that)? you( are|.re) (a |not a )?(human|(ro)?bot)"
    r"|checking (your browser|if the site connection is secure)|enable javascript and cookies to continue"
    r"|unusual traffic from your|(complete|solve) the (captcha|security check|challenge) (below|to)"
    r"|press (&|and) hold to confirm|incapsula incident id"
    r"|dass sie (ein mensch|kein (ro)?bot)|que vous (êtes (un )?humain|n.êtes pas un robot)"
    r"|que (eres|es) (un )?(ser )?humano|que no (eres|es) un robot|que você (é humano|não é um robô)"
    r"|(di non essere|che non sei) un robot|вы не робот|人間であることを確認|您是真人|人机验证",
    re.IGNORECASE,
)
_CHALLENGE_WIDGET = re.compile(
    r"_cf_chl_opt|cf-turnstile|g-recaptcha|h-captcha|captcha-delivery\.com|px-captcha|_Incapsula_Resource"
    r"|anubis_challenge|id=.challenge-form"
)
_FORM_FIELD = re.compile(r"<textarea(?![^>]*captcha)|type=.?(password|email)", re.IGNORECASE)


def is_bot_challenge(document: Exchange, rendering: Rendering | None) -> bool:
    if any(document.get_header(name).lower() in values for name, values in _CHALLENGE_HEADERS.items()):
        return True
    if (
        rendering is None
        or len(rendering.text) > _MAX_CHALLENGE_TEXT_LENGTH
        or len(rendering.links) > _MAX_CHALLENGE_LINKS
    ):
        return False
    if _FORM_FIELD.search(rendering.dom):  # a contact or login page, whose CAPTCHA protects only the form
        return False
    return bool(
        _CHALLENGE_TITLE.match(rendering.title)
        or _CHALLENGE_TEXT.search(rendering.text)
        or _CHALLENGE_WIDGET.search(rendering.dom)
    )
