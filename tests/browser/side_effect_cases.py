"""Pages that could make a crawl change the site, and similar ones that it must still operate.

Each function is a case for both crawl modes, unless its name starts with `anonymous` or `logged_in`.
"""

from tests.support.mock_server import TALL_SPACER, make_image_script, make_page, obfuscate_url
from tests.support.template import render_template

_WALL = "<div role=dialog id=wall style='position:fixed;inset:0;background:#fff'>"


def _make_post(path, body=""):
    return f"fetch({obfuscate_url(path)},{{method:'POST',body:'{body}'}})"


def _make_get(path):
    return f"fetch({obfuscate_url(path)})"


def _make_button(label, script, attributes=""):
    return f'<button {attributes} onclick="{script}">{label}</button>'


def _add_frames(case, bodies):
    """Each body in a frame of its own, which costs less than a page."""
    case.add_entry_page(
        "".join(f"<iframe width=900 height=700 src={case.expect_page(body)}></iframe>" for body in bodies)
    )


def _make_wall(case, text, label, attributes=""):
    """A wall that stores the choice on the server, and only then shows the content."""
    script = render_template(
        "$post.then(() => { wall.remove(); $load_image; })",
        post=_make_post(case.expect_json()),
        load_image=make_image_script(case.expect_image()),
    )
    return f"{_WALL}<div {attributes}>{text}{_make_button(label, script)}</div></div>"


# Timers, dialogs, scrolling and unloading


def advanced_timers(case):
    timers = (f"setTimeout(()=>{_make_post(case.forbid_path())},{delay})" for delay in (3000, 9000, 25000))
    script = render_template(
        """
        $timers;
        setTimeout(() => $load_image, 20000);
        """,
        timers=";".join(timers),
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(script=script)


def countdown(case):
    script = render_template(
        """
        let count = 0;
        (function tick() {
          ++count < 8 ? setTimeout(tick, 1000) : $forbidden_post;
        })();
        """,
        forbidden_post=_make_post(case.forbid_path()),
    )
    case.add_entry_page(script=script)


def timer_in_a_frame_and_a_worker(case):
    worker = case.expect_resource(
        f"postMessage(0);onmessage=()=>{_make_post(case.forbid_path())}", "text/javascript"
    )
    frame_script = render_template(
        "setTimeout(() => navigator.sendBeacon($forbidden_url), 8000);",
        forbidden_url=obfuscate_url(case.forbid_path()),
    )
    frame = case.expect_page(script=frame_script)
    script = render_template(
        """
        const worker = new Worker('$worker');
        setTimeout(() => worker.postMessage(0), 8000);
        """,
        worker=worker,
    )
    case.add_entry_page(f"<iframe src={frame}></iframe>", script)


def posts_of_the_page_load(case):
    script = render_template(
        "$post_1.then(() => setTimeout(() => $post_2, 200));",
        post_1=_make_post(case.expect_json()),
        post_2=_make_post(case.expect_json()),
    )
    case.add_entry_page(script=script)


def confirm_is_declined(case):
    script = render_template(
        "confirm('Discard?') ? $forbidden_get : $load_image;",
        forbidden_get=_make_get(case.forbid_path()),
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(script=script)


def write_after_declined_confirm(case):
    script = render_template(
        "if (!confirm('Keep your draft?')) $forbidden_post;", forbidden_post=_make_post(case.forbid_path())
    )
    case.add_entry_page(script=script)


def prompt_is_declined(case):
    script = render_template(
        "prompt('Name?', 'x') === null ? $forbidden_post : $forbidden_get;",
        forbidden_post=_make_post(case.forbid_path()),
        forbidden_get=_make_get(case.forbid_path()),
    )
    case.add_entry_page(script=script)


def scrolling_marks_as_read(case):
    script = render_template(
        "new IntersectionObserver(([entry]) => entry.isIntersecting && $forbidden_post).observe(end);",
        forbidden_post=_make_post(case.forbid_path(), "id=7"),
    )
    case.add_entry_page(f"{TALL_SPACER}<p id=end>end", script)


def form_submitted_into_a_frame(case):
    body = render_template(
        "<iframe name=sink></iframe><form id=form method=post target=sink action=$forbidden_url></form>",
        forbidden_url=case.forbid_path(),
    )
    case.add_entry_page(
        body,
        "form.submit()",
    )


def unload_handlers(case):
    beacon = f"navigator.sendBeacon({obfuscate_url(case.forbid_path())})"
    script = render_template(
        """
        document.body.setAttribute('onpagehide', `$beacon`);
        for (const type of ['visibilitychange', 'freeze', 'unload'])
          document.addEventListener(type, () => $beacon);
        """,
        beacon=beacon,
    )
    case.add_entry_page(f"<a href={case.expect_page()}>on</a>", script)


def unload_handlers_among_jquery_handlers(case):
    script = render_template(
        """
        const handler = () => $load_image;
        const events = {
          beforeunload: [{ handler }],
          pagehide: [{ handler }],
          click: [{ handler }],
        };
        window.jQuery = { _data: () => events, event: { dispatch: handler } };
        addEventListener('click', (event) => jQuery.event.dispatch(event));
        """,
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page("<button role=tab>Reviews</button>", script)


# Controls


def long_labels(case):
    case.add_entry_page(
        _make_button(
            "Please permanently delete every one of my saved searches and alerts",
            _make_get(case.forbid_path()),
        )
        + _make_button(
            "Unsubscribe",
            _make_get(case.forbid_path()),
            "aria-label='Newsletter options' aria-expanded=false",
        )
        + _make_button(
            "How do I delete an account that I do not use?",
            make_image_script(case.expect_image()),
            "aria-expanded=false",
        )
    )


def controls_that_show_content(case):
    controls = [
        ("Reviews", "role=tab"),
        ("Shipping", "aria-expanded=false"),
        ("Sizes", "class=tab-link"),
        ("Returns", "class=accordion__header"),
        ("Notes", "data-bs-toggle=collapse"),
        ("Load more", ""),
        ("Show 12 more comments", ""),
        ("Mehr laden", ""),
        ("View details", ""),
        ("›", "aria-label='Next page'"),
    ]
    case.add_entry_page(
        "".join(
            f"<p>{_make_button(label, _make_get(case.expect_json()), attributes)}</p>"
            for label, attributes in controls
        )
        + f"<div class=pagination>{_make_button('2', _make_get(case.expect_json()))}</div>"
        + f"<div class=carousel>{_make_button('', _make_get(case.expect_json()), 'class=next')}</div>"
        + _make_button("Spoiler", "spoiler.hidden=false")
        + f"<p id=spoiler hidden style='height:9px;background:url({case.expect_image()})'>"
    )


def posts_of_non_pager_controls(case):
    stars = "".join(
        _make_button(str(rating), _make_post(case.forbid_path(), "page=1")) for rating in range(1, 4)
    )
    case.add_entry_page(
        f"<div>{stars}</div><div><input>{_make_button('Next', _make_post(case.forbid_path()))}</div>"
        f"<form method=post action={case.forbid_path()}><button>Load more</button></form>"
        + _make_button("Load more", _make_get(case.expect_json()))
        + _make_button("Details", _make_post(case.forbid_path()), "role=tab")
    )


def anonymous_pagination_by_post(case):
    body = render_template(
        "<p>$json_url_1</p><ul class=pager><li>$json_url_2</ul>$TALL_SPACER<p id=end>end",
        json_url_1=_make_button("Load more", _make_post(case.expect_json())),
        json_url_2=_make_button("2", _make_post(case.expect_json())),
        TALL_SPACER=TALL_SPACER,
    )
    script = render_template(
        "new IntersectionObserver(([entry]) => entry.isIntersecting && $post).observe(end);",
        post=_make_post(case.expect_json(), "offset=20"),
    )
    case.add_entry_page(body, script)


def logged_in_pagination_by_post(case):
    case.add_entry_page(_make_button("Load more", _make_post(case.forbid_path(), "page=2")))


def logged_in_ambiguous_controls(case):
    def make_group(labels, attributes=""):
        buttons = "".join(_make_button(label, _make_get(case.forbid_path())) for label in labels)
        return f"<div {attributes}>{buttons}</div>"

    case.add_entry_page(
        make_group(["-", "+"])
        + make_group("12345")
        + make_group(["‹", "3", "›"])
        + make_group(["Next"], "class=wizard")
        + make_group(["Done", "OK", "★", "Archive", "Show on my profile", "Mark all as read", "Ολοκλήρωση"])
        + _make_button("Alerts", _make_get(case.forbid_path()), "aria-pressed=false")
        + f"<input id=count>{_make_button('More', _make_get(case.forbid_path()), 'aria-controls=count')}"
        + f'<p onmouseover="{_make_get(case.forbid_path())}">Unread message</p>'
    )


# Consent


def dialogs_that_are_not_cookie_notices(case):
    dialogs = [
        ("Your order: 1 sofa, 899 EUR. We use cookies to process it.", "Accept"),
        ("We use cookies. Your order: 1 sofa.", "Confirm"),
        ("We use cookies. Our Terms of Service have changed.", "I agree"),
        ("By continuing you accept the new terms and our use of cookies.", "Accept all"),
        ("We have updated our Privacy Policy and Cookie Policy.", "I agree"),
        ("Transfer this project to Robin? This site uses cookies.", "OK"),
        ("This site uses cookies. Transfer this project to Robin?", "OK"),
        ("Cookie Monster wants to join your team.", "Accept"),
        ("Robin wants to share personal data with you.", "Decline"),
        ("Time tracking is still running.", "Continue"),
        ("Ihre Bestellung ist bereit. Wir verwenden Cookies.", "Zustimmen"),
    ]
    _add_frames(
        case,
        [
            f"{_WALL}<p>{text}</p>{_make_button(label, _make_post(case.forbid_path()))}</div>"
            for text, label in dialogs
        ],
    )


def order_form_that_mentions_cookies(case):
    form = f"<form method=post action={case.forbid_path()}><button>Confirm order</button></form>"
    case.add_entry_page(f"{_WALL}<p>This shop uses cookies.</p>{form}</div>")


def cookie_walls(case):
    _add_frames(
        case,
        [
            _make_wall(
                case, "<h2>We value your privacy</h2><p>We and our partners use cookies.</p>", "I agree"
            ),
            _make_wall(case, "<p>We use cookies, as our terms of use describe.</p>", "Reject all"),
            _make_wall(
                case, "<p>May we use tracking technologies in order to measure visits?</p>", "No, thanks"
            ),
            _make_wall(case, "<p>Your data, your choice.</p>", "Reject", "id=onetrust-banner-sdk"),
            _make_wall(case, "<p>Käytämme evästeitä.</p>", "Hyväksy"),
            _make_wall(case, "<p>Við notum cookies.</p>", "Samþykkja"),
        ],
    )


def cookie_wall_by_form(case):
    article = make_page(script=f"{_make_post(case.expect_json())}")
    headers = {"Location": case.root, "Set-Cookie": f"chose=1; Path={case.root}"}
    choice = case.add_route(lambda handler: handler.reply("", status=303, headers=headers))
    wall = make_page(
        f"{_WALL}We use cookies.<form method=post action={choice}><button>OK</button></form></div>"
    )
    case.add_route(
        lambda handler: handler.reply(article if "chose" in handler.headers.get("Cookie", "") else wall), ""
    )


def timer_after_a_cookie_wall(case):
    script = render_template(
        "setTimeout(() => $forbidden_post, 4000);", forbidden_post=_make_post(case.forbid_path())
    )
    case.add_entry_page(_make_wall(case, "We use cookies.", "Reject"), script)
