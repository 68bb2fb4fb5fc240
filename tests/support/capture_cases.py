"""Techniques of real sites that an archival crawler must handle. Each public function builds one case."""

import base64
import gzip
import hashlib
import itertools
import json
import os
import time
from urllib.parse import quote

import brotli

from tests.support.mock_server import (
    CSS,
    HTML,
    JS,
    JSON,
    PIXEL,
    TALL_SPACER,
    CaptureCase,
    MockHandler,
    make_image_script,
    make_page,
    make_token,
    obfuscate_url,
)
from tests.support.template import render_template


def _expect_image_script(case: CaptureCase) -> str:
    """Return a JavaScript expression that loads a new expected image."""
    return make_image_script(case.expect_image())


def _make_url_array(urls: list[str]) -> str:
    return f"[{', '.join(map(obfuscate_url, urls))}]"


# Rendering


def client_rendered_shell(case: CaptureCase) -> None:
    feed = case.expect_resource(json.dumps({"image": case.expect_image(), "next": case.expect_page()}), JSON)
    script = """
        fetch($feed).then(response => response.json()).then(feed => {
          document.body.innerHTML = '<img src=' + feed.image + '><a href=' + feed.next + '>next</a>';
        });
    """
    case.add_entry_page(script=render_template(script, feed=obfuscate_url(feed)))


def chained_timers(case: CaptureCase) -> None:
    script = """
        setTimeout(async () => {
          await fetch($api);
          setTimeout(() => $add_image, 3000);
        }, 2500);
    """
    api = obfuscate_url(case.expect_json())
    case.add_entry_page(script=render_template(script, api=api, add_image=_expect_image_script(case)))


def slow_api(case: CaptureCase) -> None:
    body = make_token().encode()

    def respond_slowly(handler: MockHandler) -> None:
        time.sleep(3)
        handler.reply(body, "text/plain")

    api = case.expect_resource(body, respond=respond_slowly)
    case.add_entry_page(script=f"fetch({obfuscate_url(api)}).then(() => {_expect_image_script(case)})")


def module_imports(case: CaptureCase) -> None:
    wasm = case.expect_resource(b"\0asm\1\0\0\0", "application/wasm")
    inner_module = case.expect_resource(f"WebAssembly.instantiateStreaming(fetch({obfuscate_url(wasm)}))", JS)
    outer_module = case.expect_resource(f"import({obfuscate_url(inner_module)})", JS)
    case.add_entry_page(script=f"import({obfuscate_url(outer_module)})")


def web_worker(case: CaptureCase) -> None:
    library = case.expect_resource(f"fetch({obfuscate_url(case.expect_json())})", JS)
    worker = case.expect_resource(f"importScripts({obfuscate_url(library)})", JS)
    case.add_entry_page(script=f"new Worker({obfuscate_url(worker)})")


def service_worker(case: CaptureCase) -> None:
    api = obfuscate_url(case.expect_json())
    worker_script = f"oninstall = event => event.waitUntil(caches.open('v1').then(cache => cache.add({api})))"
    worker = obfuscate_url(case.expect_resource(worker_script, JS, "sw.js"))
    script = """
        navigator.serviceWorker.register($worker);
        navigator.serviceWorker.ready.then(() => $add_image);
    """
    case.add_entry_page(script=render_template(script, worker=worker, add_image=_expect_image_script(case)))


def third_party_frame(case: CaptureCase) -> None:
    add_image = _expect_image_script(case)
    frame = case.expect_page(
        f"{TALL_SPACER}<p id=end>end",
        f"new IntersectionObserver(([entry]) => entry.isIntersecting && {add_image}).observe(end)",
    )
    case.add_entry_page(f"<iframe src='{case.server.third_party}{frame}'></iframe>")


def posts_to_one_url(case: CaptureCase) -> None:
    responses = {make_token(): make_token().encode() for _ in range(2)}
    api = case.add_route(
        lambda handler: handler.reply(responses.get(handler.body.decode(), b""), "text/plain")
    )
    case.expected_payloads += [(api, response_body) for response_body in responses.values()]
    script = "for (const body of $bodies) fetch($api, {method: 'POST', body});"
    case.add_entry_page(script=render_template(script, api=obfuscate_url(api), bodies=list(responses)))


# Content that loads on user interaction


def native_lazy_images(case: CaptureCase) -> None:
    images = [f"<img loading=lazy width=50 height=50 src={case.expect_image()}>" for _ in range(3)]
    case.add_entry_page("".join(TALL_SPACER + image for image in images))


def observed_lazy_images(case: CaptureCase) -> None:
    keys = [base64.b64encode(case.expect_image().encode()).decode() for _ in range(3)]
    script = """
        const observer = new IntersectionObserver(entries => {
          for (const entry of entries) {
            if (entry.isIntersecting) new Image().src = atob(entry.target.dataset.key);
          }
        });
        document.querySelectorAll('p').forEach(slot => observer.observe(slot));
    """
    case.add_entry_page("".join(f"{TALL_SPACER}<p data-key={key}>slot</p>" for key in keys), script)


def infinite_scroll(case: CaptureCase) -> None:
    script = """
        const batches = $batches;
        let isLoading = false;
        onscroll = async () => {
          const isNearEnd = scrollY + innerHeight >= document.body.scrollHeight - 300;
          if (isLoading || !batches.length || !isNearEnd) return;
          isLoading = true;
          await fetch(batches.shift());
          document.body.insertAdjacentHTML('beforeend', '<div style=height:1500px>more</div>');
          isLoading = false;
        };
    """
    batches = _make_url_array([case.expect_json() for _ in range(8)])
    case.add_entry_page(TALL_SPACER, render_template(script, batches=batches))


def inner_scroll_pane(case: CaptureCase) -> None:
    script = """
        pane.onscroll = () => {
          if (pane.scrollTop <= 5000) return;
          pane.onscroll = null;
          $add_image;
        };
    """
    case.add_entry_page(
        f"<div id=pane style='height:400px;overflow:auto'>{TALL_SPACER}</div>",
        render_template(script, add_image=_expect_image_script(case)),
    )


def load_more_button(case: CaptureCase) -> None:
    script = """
        const batches = $batches;
        control.onclick = async () => {
          await fetch(batches.shift());
          list.innerHTML += '<li>item';
          if (!batches.length) control.remove();
        };
    """
    batches = _make_url_array([case.expect_json() for _ in range(4)])
    case.add_entry_page(
        "<ul id=list></ul><button id=control>Load more</button>", render_template(script, batches=batches)
    )


def tabs(case: CaptureCase) -> None:
    buttons = "".join(
        f'<button role=tab aria-selected=false onclick="{_expect_image_script(case)}">Part {index}</button>'
        for index in range(3)
    )
    case.add_entry_page(f"<div role=tablist>{buttons}</div>")


def accordion(case: CaptureCase) -> None:
    case.add_entry_page(
        f'<details ontoggle="{_expect_image_script(case)}"><summary>Notes</summary></details>'
        f'<button aria-expanded=false onclick="{_expect_image_script(case)}">Sources</button>'
    )


def carousel(case: CaptureCase) -> None:
    script = """
        const slides = $slides;
        let index = 0;
        control.onclick = () => slide.src = slides[index++ % slides.length];
    """
    case.add_entry_page(
        "<img id=slide><button id=control aria-label='Next slide'>›</button>",
        render_template(script, slides=_make_url_array([case.expect_image() for _ in range(4)])),
    )


def hover_menu(case: CaptureCase) -> None:
    page = obfuscate_url(case.expect_page())
    case.add_entry_page(
        "<nav><span id=menu aria-haspopup=true>Sections</span></nav>",
        f"menu.onmouseenter = () => menu.innerHTML = '<a href=' + {page} + '>Sport</a>'",
    )


# Resources that another viewport or a media player requests on replay


def responsive_images(case: CaptureCase) -> None:
    case.add_entry_page(
        f"<img src={case.expect_image()} srcset='{case.expect_image()} 2x, {case.expect_image()} 3x'>"
        f"<picture><source media='(max-width:400px)' srcset={case.expect_image()}>"
        f"<img src={case.expect_image()}></picture>"
    )


def conditional_css(case: CaptureCase) -> None:
    rules = """
        @media (max-width: 400px) { h1 { background: url($narrow_image) } }
        h1:hover { background: url('$hover_image') }
    """
    css = render_template(rules, narrow_image=case.expect_image(), hover_image=case.expect_image())
    case.add_entry_page(head=f"<link rel=stylesheet href={case.expect_resource(css, CSS)}>")


def icons_and_previews(case: CaptureCase) -> None:
    case.add_entry_page(
        head=f"<link rel=icon href={case.expect_image()}>"
        f"<link rel=apple-touch-icon href={case.expect_image()}>"
        f"<meta property=og:image content={case.server.origin}{case.expect_image()}>"
    )


def unplayed_video(case: CaptureCase) -> None:
    video = case.expect_resource(os.urandom(3 << 20), "video/mp4", "clip.mp4")
    captions = case.expect_resource("WEBVTT\n", "text/vtt")
    case.add_entry_page(f"<video preload=none src={video}><track src={captions}></video>")


def hls_stream(case: CaptureCase) -> None:
    segments = [case.expect_resource(os.urandom(9400), "video/mp2t", f"{index}.ts") for index in range(5)]
    entries = "".join(f"#EXTINF:4,\n{segment}\n" for segment in segments)
    media_type = "application/vnd.apple.mpegurl"
    media_playlist = case.expect_resource(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n{entries}#EXT-X-ENDLIST\n", media_type, "media.m3u8"
    )
    main_playlist = case.expect_resource(
        f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=800000\n{media_playlist}\n", media_type, "main.m3u8"
    )
    case.add_entry_page(script=f"fetch({obfuscate_url(main_playlist)})")


def ranged_reader(case: CaptureCase) -> None:
    content = os.urandom(500_000)

    def send_range_or_file(handler: MockHandler) -> None:
        if handler.headers.get("Range") == "bytes=0-999":
            headers = {"Content-Range": f"bytes 0-999/{len(content)}"}
            handler.reply(content[:1000], "application/pdf", 206, headers)
        else:
            handler.reply(content, "application/pdf", headers={"Accept-Ranges": "bytes"})

    pdf = obfuscate_url(case.expect_resource(content, respond=send_range_or_file))
    case.add_entry_page(script=render_template("fetch($pdf, {headers: {Range: 'bytes=0-999'}})", pdf=pdf))


# Link discovery


def shadow_dom_links(case: CaptureCase) -> None:
    script = """
        openHost.attachShadow({mode: 'open'}).innerHTML = '<a href=' + $first + '>in</a>';
        closedHost.attachShadow({mode: 'closed'}).innerHTML = '<a href=' + $second + '>in</a>';
    """
    first, second = (obfuscate_url(case.expect_page()) for _ in range(2))
    case.add_entry_page(
        "<div id=openHost></div><div id=closedHost></div>",
        render_template(script, first=first, second=second),
    )


def hash_routes(case: CaptureCase) -> None:
    script = """
        const urlsByRoute = {'#/one': $first, '#!/two': $second};
        function loadRoute() {
          if (location.hash in urlsByRoute) fetch(urlsByRoute[location.hash]);
        }
        onhashchange = loadRoute;
        loadRoute();
    """
    first, second = (obfuscate_url(case.expect_json()) for _ in range(2))
    case.add_entry_page(
        "<a href=#/one>One</a> <a href=#!/two>Two</a>", render_template(script, first=first, second=second)
    )


def scripted_navigation(case: CaptureCase) -> None:
    story, gallery = (obfuscate_url(case.expect_page()) for _ in range(2))
    case.add_entry_page(
        f'<div role=link tabindex=0 onclick="history.pushState(0, 0, {story})">Story</div>'
        f'<a href="javascript:void(0)" onclick="window.open({gallery})">Gallery</a>'
    )


def client_redirects(case: CaptureCase) -> None:
    third = case.expect_page(script=_expect_image_script(case))
    second = case.expect_page(script=f"location.replace({obfuscate_url(third)})")
    case.add_entry_page(head=f"<meta http-equiv=refresh content='2;url={second}'>")


def server_redirects(case: CaptureCase) -> None:
    target = case.expect_page()
    for status in (307, 302, 301):
        target = case.expect_resource(b"", status=status, headers={"Location": target})
    case.add_entry_page(f"<a href={target}>moved</a>")


def linked_files(case: CaptureCase) -> None:
    report = case.expect_resource(b"%PDF-1.4\n" + os.urandom(90_000), "application/pdf")
    bundle = case.expect_resource(
        os.urandom(90_000), "application/zip", headers={"Content-Disposition": "attachment; filename=a.zip"}
    )
    case.add_entry_page(f"<a href={report}>report</a> <a href={bundle}>bundle</a>")


def sitemap_only_page(case: CaptureCase) -> None:
    urlset = "<urlset xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'>"
    urlset += f"<url><loc>{case.server.origin}{case.expect_page()}</loc></url></urlset>"
    sitemap = case.add_route(lambda handler: handler.reply(urlset, "application/xml"), "sitemap.xml")
    case.robots.append(f"Sitemap: {case.server.origin}{sitemap}")
    case.add_entry_page()


def non_ascii_urls(case: CaptureCase) -> None:
    case.expect_resource(make_page(), name=quote("café 日本"))
    page = f"<!doctype html><title>日本</title><a href='{case.root}café 日本'>".replace("é", "&eacute;")
    case.expect_resource(page.encode("shift_jis"), "text/html; charset=shift_jis", "")


def case_sensitive_paths(case: CaptureCase) -> None:
    upper, lower = (case.expect_resource(make_page(), name=name) for name in ("Page", "page"))
    case.add_entry_page(f"<a href={upper}>A</a> <a href={lower}>b</a>")


# HTTP and streaming protocols


def raw_bodies(case: CaptureCase) -> None:
    gzip_body = gzip.compress(f"/*{make_token()}*/".encode() * 500)
    brotli_body = brotli.compress(f"/*{make_token()}*/".encode())

    def send_chunked(handler: MockHandler) -> None:
        headers = {"Content-Type": JS, "Content-Encoding": "gzip", "Transfer-Encoding": "chunked"}
        handler.send_headers(200, headers)
        for chunk in (gzip_body[:20], gzip_body[20:], b""):
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    script = case.expect_resource(gzip_body, respond=send_chunked)
    stylesheet = case.expect_resource(brotli_body, CSS, headers={"Content-Encoding": "br"})
    case.add_entry_page(head=f"<script src={script}></script><link rel=stylesheet href={stylesheet}>")


def raw_headers(case: CaptureCase) -> None:
    status_line = b"HTTP/1.1 200 Fine"
    header = b"X-oDd-CaSe: caf\xe9 " + make_token().encode()
    body = PIXEL + make_token().encode()
    lines = [status_line, b"Content-Type: image/png", header, b"Content-Length: %d" % len(body), b"", body]
    case.expected_bytes += [header, status_line]
    image = case.expect_resource(body, respond=lambda handler: handler.wfile.write(b"\r\n".join(lines)))
    case.add_entry_page(f"<img src={image}>")


def error_pages(case: CaptureCase) -> None:
    error_page = case.expect_resource(make_page(script=_expect_image_script(case)), status=404)
    case.add_entry_page(f"<a href={error_page}>gone</a>")


def websocket_messages(case: CaptureCase) -> None:
    message = make_token().encode()

    def serve_websocket(handler: MockHandler) -> None:
        key = handler.headers.get("Sec-WebSocket-Key", "") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        handler.send_headers(
            101, {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept}
        )
        handler.wfile.write(bytes([0x81, len(message)]) + message)
        handler.hang()

    case.expected_bytes.append(message)
    script = "new WebSocket('ws://' + location.host + $path).onmessage = () => $add_image;"
    path = obfuscate_url(case.add_route(serve_websocket))
    case.add_entry_page(script=render_template(script, path=path, add_image=_expect_image_script(case)))


def endless_event_stream(case: CaptureCase) -> None:
    message = make_token().encode()

    def send_events(handler: MockHandler) -> None:
        handler.close_connection = True
        handler.send_headers(200, {"Content-Type": "text/event-stream"})
        while not case.server.closing.is_set():
            handler.wfile.write(b"data: %s\n\n" % message)
            time.sleep(0.4)

    case.expected_bytes.append(message)
    script = """
        const source = new EventSource($path);
        source.onmessage = () => {
          source.onmessage = null;
          $add_image;
        };
    """
    path = obfuscate_url(case.add_route(send_events))
    case.add_entry_page(script=render_template(script, path=path, add_image=_expect_image_script(case)))


def pending_long_poll(case: CaptureCase) -> None:
    long_poll = obfuscate_url(case.add_route(MockHandler.hang))
    case.add_entry_page(
        f"<a href={case.expect_page()}>on</a>",
        f"fetch({long_poll}); setTimeout(() => {_expect_image_script(case)}, 1500);",
    )


def slow_body(case: CaptureCase) -> None:
    body = os.urandom(40_000)

    def send_slowly(handler: MockHandler) -> None:
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(len(body))}
        handler.send_headers(200, headers)
        for start in range(0, len(body), 10_000):
            time.sleep(1)
            handler.wfile.write(body[start : start + 10_000])

    path = obfuscate_url(case.expect_resource(body, respond=send_slowly))
    case.add_entry_page(script=f"fetch({path}).then(response => response.blob())")


# Server errors and blocked pages


def rate_limited_page(case: CaptureCase) -> None:
    body, request_counter = make_page().encode(), itertools.count()

    def send_429_once(handler: MockHandler) -> None:
        if next(request_counter):
            handler.reply(body)
        else:
            handler.reply(b"slow down", HTML, 429, {"Retry-After": "1"})

    case.add_entry_page(f"<a href={case.expect_resource(body, respond=send_429_once)}>busy</a>")


def subresource_truncated_once(case: CaptureCase) -> None:
    body, request_counter = PIXEL + os.urandom(50_000), itertools.count()

    def send_truncated_once(handler: MockHandler) -> None:
        handler.close_connection = not next(request_counter)
        handler.send_headers(200, {"Content-Type": "image/png", "Content-Length": str(len(body))})
        handler.wfile.write(body[:1000] if handler.close_connection else body)

    case.add_entry_page(f"<img src={case.expect_resource(body, respond=send_truncated_once)}>")


def dialogs(case: CaptureCase) -> None:
    script = """
        alert(1);
        confirm(2);
        onbeforeunload = event => event.preventDefault();
        $add_image;
    """
    case.add_entry_page(
        f"<a href={case.expect_page()}>on</a>", render_template(script, add_image=_expect_image_script(case))
    )


def frozen_page(case: CaptureCase) -> None:
    case.add_entry_page(f"<a href={case.expect_page()}>on</a>", "while (true);")


# Requests that the crawler must not send


def robots_txt(case: CaptureCase) -> None:
    link_target, redirect_target = case.forbid_path(), case.forbid_path()
    case.robots += [f"Disallow: {link_target}", f"Disallow: {redirect_target}"]
    redirect = case.expect_resource(b"", status=302, headers={"Location": redirect_target})
    case.add_entry_page(f"<a href={link_target}>a</a> <a href={redirect}>b</a>")


def robots_nofollow(case: CaptureCase) -> None:
    by_header = case.expect_resource(
        make_page(f"<a href={case.forbid_path()}>a</a>"), headers={"X-Robots-Tag": "nofollow"}
    )
    by_meta = case.expect_page(
        f"<a href={case.forbid_path()}>a</a>", head="<meta name=ROBOTS content='NoIndex, NoFollow'>"
    )
    case.add_entry_page(f"<a href={by_header}>a</a> <a href={by_meta}>b</a>")


def unsafe_requests(case: CaptureCase) -> None:
    body = """
        <form method=post action=$action><button>Show more</button></form>
        <button onclick="fetch($remove, {method: 'DELETE'})">Remove</button>
        <button onclick="fetch($buy, {method: 'POST'})">Buy now</button>
    """
    remove, buy = (obfuscate_url(case.forbid_path()) for _ in range(2))
    case.add_entry_page(render_template(body, action=case.forbid_path(), remove=remove, buy=buy))


def repeating_path_trap(case: CaptureCase) -> None:
    link = "<a href=loop/>deeper</a>"
    for depth in range(1, 8):
        case.add_route(lambda handler: handler.reply(make_page(link)), "loop/" * depth)
    case.forbid_path("loop/" * 8)
    case.add_entry_page(link)


def off_site_links(case: CaptureCase) -> None:
    origin = case.server.third_party
    case.add_entry_page(
        f"<a href={origin}{case.forbid_path()}>elsewhere</a><img src={origin}{case.expect_image()}>"
    )
