"""A site on which each page has one possible cause of a false verification failure."""

import json
from urllib.parse import parse_qs, urlsplit

from tests.proxy.websocket import echo_messages
from tests.support.mock_server import CSS, JS, JSON, PIXEL, make_link_page, make_page

APPEND_TEXT_SCRIPT = """const appendText = (text) =>
    document.body.append(Object.assign(document.createElement('p'), {textContent: text}));"""
STYLESHEET_LINK = '<link rel="stylesheet" href="/style.css">'
RANDOM_SENTENCES = [" ".join(f"saying{number}word{word}" for word in range(12)) for number in range(3)]


def parse_query(handler):
    return {name: values[0] for name, values in parse_qs(urlsplit(handler.path).query).items()}


def make_sentence_json(subject):
    return json.dumps(f"Here are several words about {subject} and only {subject}")


def build_site(server, dead_port):
    """Returns the seed URL."""
    server.add_response("/style.css", "body { background: #fde; font: 20px serif }", CSS)
    server.add_response("/logo.png", PIXEL + b"logo", "image/png")
    server.add_response(
        "/app.js", APPEND_TEXT_SCRIPT + "fetch('/data.json').then(r => r.json()).then(appendText)", JS
    )
    server.add_response("/data.json", make_sentence_json("data"), JSON)
    server.add_response("/report.pdf", b"%PDF-1.4", "application/pdf")
    server.routes["/fresh"] = lambda handler: handler.reply(
        make_sentence_json(parse_query(handler)["topic"]), JSON
    )
    server.routes["/jsonp"] = lambda handler: handler.reply(
        f"{parse_query(handler)['callback']}({make_sentence_json('padding')})", JS
    )
    server.routes["/search"] = lambda handler: handler.reply(
        make_sentence_json(json.loads(handler.body)["topic"]), JSON
    )
    server.routes["/counter"] = lambda handler: handler.reply(
        make_sentence_json(f"request{len(server.get_requests('/counter'))}"), JSON
    )
    server.routes["/socket"] = echo_messages
    server.routes["/ranged"] = lambda handler: (
        handler.reply("one two three", "text/plain", 206, {"Content-Range": "bytes 5-17/18"})
        if handler.headers["Range"]
        else handler.reply("zero one two three", "text/plain")
    )
    for number in range(3):
        server.add_response(f"/random{number}.png", PIXEL + bytes([number]), "image/png")

    scripts = {
        "/busted": """for (const topic of ['owls', 'bats'])
              fetch(`/fresh?topic=${topic}&_=${Date.now()}&x=${Math.random()}`)
                .then(r => r.json()).then(appendText);
            const name = 'call' + String(Math.random()).slice(2); window[name] = appendText;
            document.head.append(Object.assign(document.createElement('script'),
              {src: '/jsonp?callback=' + name}))""",
        "/posted": """for (const topic of ['elms', 'oaks'])
              fetch('/search', {method: 'POST', headers: {'Content-Type': 'application/json'},
                body: JSON.stringify({topic, at: Date.now()})}).then(r => r.json()).then(appendText);
            navigator.sendBeacon('/beacon/' + Math.random().toString(36).slice(2))""",
        "/streams": """fetch('/ranged', {headers: {Range: 'bytes=5-'}}).then(r => r.text()).then(appendText);
            const count = () => fetch('/counter').then(r => r.json()).then(appendText);
            count().then(count).then(count)""",
        "/live": """const socket = new WebSocket(`ws://${location.host}/socket`);
            socket.onopen = () => socket.send('these words came back through a socket');
            socket.onmessage = (event) => { appendText(event.data); socket.close() }""",
        "/random": f"""const pick = () => Math.floor(Math.random() * 3);
            appendText({json.dumps(RANDOM_SENTENCES)}[pick()]); appendText(new Date().toISOString());
            document.body.append(Object.assign(new Image(600, 300), {{src: `/random${{pick()}}.png`}}));
            document.body.style.background = `hsl(${{Math.random() * 360}} 90% 50%)`""",
    }
    for path, script in scripts.items():
        server.add_response(path, make_page(script=APPEND_TEXT_SCRIPT + script))
    moving = "<style>@keyframes go { to { translate: 900px; background: blue } }</style>"
    box = (
        '<div style="width: 400px; height: 600px; background: red; animation: go .3s linear infinite"></div>'
    )
    dead = f'<img src="/gone.png"><img src="/ads/banner.png"><img src="http://127.0.0.1:{dead_port}/off.png">'
    pages = {
        "/app": make_page(
            '<img src="/logo.png" width="300"><script src="/app.js"></script>', head=STYLESHEET_LINK
        ),
        "/moving": make_page(box, head=moving),
        "/dead": make_page(dead, head=STYLESHEET_LINK),
    }
    for path, source in pages.items():
        server.add_response(path, source)
    server.redirect("/old", "/app")
    return server.add_response("/", make_link_page(*scripts, *pages, "/old", "/report.pdf"))
