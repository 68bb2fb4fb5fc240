"""Pages whose content appears only after timers, scrolling, clicks or consent. Each function is a case."""

import json
import time

from tests.support.mock_server import (
    CSS,
    HTML,
    JS,
    JSON,
    TALL_SPACER,
    CaptureCase,
    make_image_script,
    make_page,
    obfuscate_url,
)
from tests.support.template import render_template


def _expect_slow_resource(case: CaptureCase, seconds: float, body: str = "{}", media_type: str = JSON) -> str:
    def respond_slowly(handler):
        time.sleep(seconds)
        handler.reply(body, media_type)

    return case.expect_resource(body, respond=respond_slowly)


def _make_url_array(make_path, count: int) -> str:
    return f"[{','.join(obfuscate_url(make_path()) for _ in range(count))}]"


def _make_link(url: str) -> str:
    return f"Object.assign(document.createElement('a'),{{href:{url},textContent:'link'}})"


# Settling


def long_timers(case):
    script = render_template(
        """
        setTimeout(() => $load_image_1, 25000);
        setTimeout(`$load_image_2`, 8000);
        """,
        load_image_1=make_image_script(case.expect_image()),
        load_image_2=make_image_script(case.expect_image()),
    )
    case.add_entry_page(script=script)


def countdown_without_dom_changes(case):
    script = render_template(
        """
        let count = 0;
        setInterval(() => ++count == 120 && $load_image, 100);
        """,
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(script=script)


def loop_until_clock_time(case):
    script = render_template(
        """
        const start = Date.now();
        (async () => {
          while (new Date() - start < 7000) await new Promise((resolve) => setTimeout(resolve, 50));
          $load_image;
        })();
        """,
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(script=script)


def animation_frames_and_idle_callbacks(case):
    script = render_template(
        """
        let count = 0;
        (function step() {
          ++count < 180 ? requestAnimationFrame(step) : $load_image_1;
        })();
        requestIdleCallback(() => $load_image_2);
        p.onanimationend = () => $load_image_3;
        p.animate({ color: 'red' }, 5000).finished.then(() => $load_image_4);
        """,
        load_image_1=make_image_script(case.expect_image()),
        load_image_2=make_image_script(case.expect_image()),
        load_image_3=make_image_script(case.expect_image()),
        load_image_4=make_image_script(case.expect_image()),
    )
    case.add_entry_page(
        "<style>@keyframes in{from{opacity:0}}</style><p id=p style='animation:in 6s'>text</p>", script
    )


def animation_end_listeners_after_clicks(case):
    def make_button(action):
        return f"<button style='transition:color 3s' onclick=\"{action}\">Open</button>"

    by_attribute = f"<div ontransitionend='third()'>{make_button('this.style.color=`red`')}</div>"
    script = render_template(
        """
        outer.addEventListener('transitionend', () => {
          $load_image_1;
        });
        function second() {
          $load_image_2;
        }
        function third() {
          $load_image_3;
        }
        """,
        load_image_1=make_image_script(case.expect_image()),
        load_image_2=make_image_script(case.expect_image()),
        load_image_3=make_image_script(case.expect_image()),
    )
    case.add_entry_page(
        f"<div id=outer>{make_button('this.style.color=`red`')}</div>"
        + make_button("this.animate({opacity:0},3000).onfinish=second")
        + by_attribute,
        script,
    )


def request_timeouts_do_not_fire(case):
    script = render_template(
        """
        const within = (ms, work) =>
          Promise.race([work, new Promise((_, reject) => setTimeout(reject, ms))]);
        (async () => {
          await new Promise((resolve) => setTimeout(resolve, 2000));
          await within(8000, fetch($slow_url_1));
          await within(8001, import($slow_url_2));
          await within(8002, import($slow_url_3));
          $load_image;
        })().catch(() => fetch($forbidden_url));
        """,
        slow_url_1=obfuscate_url(_expect_slow_resource(case, 0.3)),
        slow_url_2=obfuscate_url(_expect_slow_resource(case, 0.3, "0", JS)),
        slow_url_3=obfuscate_url(_expect_slow_resource(case, 0.3, "1", JS)),
        load_image=make_image_script(case.expect_image()),
        forbidden_url=obfuscate_url(case.forbid_path()),
    )
    case.add_entry_page(script=script)


def polled_job_status(case):
    responses = iter(["", "", "", "", case.expect_image()])
    status = case.add_route(lambda handler: handler.reply(next(responses, ""), "text/plain"))
    script = render_template(
        """
        setInterval(async () => {
          const url = await (await fetch('$status')).text();
          if (url) new Image().src = url;
        }, 1500);
        """,
        status=status,
    )
    case.add_entry_page(script=script)


def indexeddb_then_worker(case):
    worker = case.expect_resource(
        f"onmessage=()=>setTimeout(()=>postMessage({obfuscate_url(case.expect_image())}),800)", JS
    )
    script = render_template(
        """
        indexedDB.open('$root').onsuccess = () => {
          const worker = new Worker('$worker');
          worker.onmessage = (event) => (new Image().src = event.data);
          worker.postMessage(0);
        };
        """,
        root=case.root,
        worker=worker,
    )
    case.add_entry_page(script=script)


def shared_worker(case):
    worker = case.expect_resource(
        f"onconnect=e=>fetch({obfuscate_url(case.expect_json())}).then(()=>e.ports[0].postMessage(0))", JS
    )
    script = render_template(
        "new SharedWorker('$worker').port.onmessage = () => $load_image;",
        worker=worker,
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(script=script)


def service_worker_does_not_serve_later_pages(case):
    worker_source = "onactivate=()=>clients.claim();onfetch=e=>e.respondWith(new Response('cached'))"
    worker, register = case.expect_resource(worker_source, JS, "sw.js"), "navigator.serviceWorker.register"
    inner = case.expect_page(script=make_image_script(case.expect_image()))
    script = render_template("$register('$worker');", register=register, worker=worker)
    case.add_entry_page(
        "".join(f"<a href={path}>in</a>" for path in (inner, case.expect_page(), case.expect_page())), script
    )


def navigation_after_timer_and_slow_api(case):
    api = _expect_slow_resource(case, 1, json.dumps(case.expect_page()))
    link = _make_link(f"await(await fetch({obfuscate_url(api)})).json()")
    script = render_template("setTimeout(async () => document.body.append($link), 1000);", link=link)
    case.add_entry_page(script=script)


def script_deferred_until_mouse_move(case):
    script = render_template(
        """
        let count = 0;
        addEventListener('mousemove', () => ++count == 2 && $load_image);
        """,
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(script=script)


def event_stream_of_image_urls(case):
    images = [case.expect_image() for _ in range(3)]

    def send_events(handler):
        handler.send_headers(200, {"Content-Type": "text/event-stream"})
        for image in images:
            handler.wfile.write(f"data: {image}\n\n".encode())
            time.sleep(1.1)
        handler.hang()

    script = render_template(
        "new EventSource('$url').onmessage = (event) => (new Image().src = event.data);",
        url=case.add_route(send_events),
    )
    case.add_entry_page(script=script)


def webgl(case):
    script = render_template(
        "document.createElement('canvas').getContext('webgl2') && $load_image;",
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(script=script)


# Scrolling


def debounced_lazy_images(case):
    script = render_template(
        """
        const urls = $urls;
        let timer;
        addEventListener('scroll', () => {
          clearTimeout(timer);
          timer = setTimeout(
            () =>
              document.querySelectorAll('p').forEach((p, index) => {
                const y = p.getBoundingClientRect().top;
                if (y > 0 && y < innerHeight) new Image().src = urls[index];
              }),
            400,
          );
        });
        """,
        urls=_make_url_array(case.expect_image, 2),
    )
    case.add_entry_page(f"{TALL_SPACER}<p>a</p>{TALL_SPACER}<p>b</p>{TALL_SPACER}", script)


def feed_with_a_sentinel_and_slow_batches(case):
    script = render_template(
        """
        const next = $urls;
        let busy;
        new IntersectionObserver(([entry]) => {
          if (!entry.isIntersecting || busy || !next.length) return;
          busy = true;
          setTimeout(async () => {
            await fetch(next.shift());
            feed.innerHTML += '<p style=height:1500px>';
            busy = false;
          }, 2000);
        }).observe(end);
        """,
        urls=_make_url_array(lambda: _expect_slow_resource(case, 0.1), 12),
    )
    case.add_entry_page(f"<div id=feed>{TALL_SPACER}</div><div id=end></div>", script)


def polled_scroll_position(case):
    script = render_template(
        """
        const timer = setInterval(() => {
          if (scrollY > 4000) {
            clearInterval(timer);
            $load_image;
          }
        }, 250);
        """,
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(TALL_SPACER, script)


def scroll_handler_throttled_by_the_clock(case):
    script = render_template(
        """
        let last = 0;
        onscroll = () => {
          if (Date.now() - last < 250) return;
          last = Date.now();
          if (scrollY > 4500) new Image().src = $image_url;
        };
        """,
        image_url=obfuscate_url(case.expect_image()),
    )
    case.add_entry_page(TALL_SPACER, script)


def horizontal_pane(case):
    script = render_template(
        """
        row.addEventListener(
          'scroll',
          () => row.scrollLeft < -6000 && (new Image().src = $image_url),
        );
        """,
        image_url=obfuscate_url(case.expect_image()),
    )
    case.add_entry_page(
        "<div id=row dir=rtl style='overflow:auto'><div style='width:9000px;height:99px'></div></div>", script
    )


def pane_with_capturing_scroll_listener(case):
    script = render_template(
        """
        addEventListener(
          'scroll',
          (event) => event.target.scrollTop > 5000 && (new Image().src = $image_url),
          true,
        );
        """,
        image_url=obfuscate_url(case.expect_image()),
    )
    case.add_entry_page(f"{TALL_SPACER}<div style='overflow:auto;height:300px'>{TALL_SPACER}</div>", script)


def virtual_list(case):
    script = render_template(
        """
        const urls = $urls;
        const draw = () => rows.replaceChildren($link);
        pane.onscroll = () => requestAnimationFrame(draw);
        draw();
        """,
        urls=_make_url_array(lambda: case.expect_resource("row", "text/plain"), 6),
        link=_make_link("urls[pane.scrollTop/300|0]"),
    )
    case.add_entry_page(
        "<div id=pane style='height:300px;overflow:auto'><div id=rows style='height:1800px'></div></div>",
        script,
    )


def lazy_frame_within_a_frame(case):
    frame_script = render_template(
        "onscroll = () => $load_image;", load_image=make_image_script(case.expect_image())
    )
    inner = case.expect_page(
        f"{TALL_SPACER}<a href={case.server.origin}{case.expect_page()}>on</a>", frame_script
    )
    outer = case.expect_page(f"{TALL_SPACER}<iframe loading=lazy src={inner}></iframe>")
    body = render_template(
        "$spacer$spacer<iframe loading=lazy sandbox=allow-scripts src=$url$outer></iframe>",
        spacer=TALL_SPACER,
        url=case.server.third_party,
        outer=outer,
    )
    case.add_entry_page(body)


# Revealing


def load_more_in_japanese_by_delegation(case):
    script = render_template(
        """
        const next = $urls;
        document.addEventListener('click', async (event) => {
          if (!event.target.closest('.m') || !next.length) return;
          await fetch(next.shift());
          box.innerHTML = '<p>項目</p><span class=m>もっと見る</span>';
        });
        """,
        urls=_make_url_array(case.expect_json, 5),
    )
    case.add_entry_page("<div id=box><span class=m>もっと見る</span></div>", script)


def control_with_only_a_pointer_cursor(case):
    script = render_template(
        """
        const run = (event) => event.target.style.cursor && $load_image;
        addEventListener('click', (event) => run(event));
        """,
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page("<div style=cursor:pointer>Näytä lisää</div>", script)


def load_more_without_requests(case):
    script = render_template(
        """
        let count = 0;
        b.onclick = (event) => {
          event.preventDefault();
          list.innerHTML += '<li>Ein weiterer Artikel ohne Bild';
          if (++count == 3) list.append($link);
        };
        """,
        link=_make_link(obfuscate_url(case.expect_page())),
    )
    case.add_entry_page("<ul id=list></ul><a href=# id=b>Weitere Artikel</a>", script)


def nested_controls(case):
    script = render_template(
        "new IntersectionObserver(([entry]) => entry.isIntersecting && $load_image).observe(lazy);",
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(
        """<button role=tab onclick="one.hidden=false">1</button>
        <button role=tab onclick="one.hidden=true">2</button>
        <div id=one hidden><button aria-expanded=false onclick="two.hidden=false">+</button>
        <div id=two hidden><p id=lazy>x</p></div></div>""",
        script,
    )


def carousel_with_preloaded_slides(case):
    script = render_template(
        """
        let count = 0;
        b.onclick = () => {
          at.textContent = ++count;
          if (count == 5) $load_image;
        };
        """,
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(
        "<p id=at></p><div class=swiper-button-next role=button id=b style=height:9px></div>", script
    )


def one_useful_button_among_many(case):
    script = render_template(
        """
        document.body.onclick = (event) =>
          event.target.dataset.n == 33 && (new Image().src = $image_url);
        """,
        image_url=obfuscate_url(case.expect_image()),
    )
    case.add_entry_page(
        "".join(f"<button data-n={index}>Кнопка {index}</button>" for index in range(40)), script
    )


def hover_menu_by_delegation(case):
    script = render_template(
        "onmouseover = (event) => event.target === item && setTimeout(() => item.append($link), 300);",
        link=_make_link(obfuscate_url(case.expect_page())),
    )
    case.add_entry_page("<nav><ul><li id=item>Rubriques</li></ul></nav>", script)


def cards_that_a_router_would_replace(case):
    script = render_template(
        """
        $urls.forEach((url, index) =>
          view.children[index].addEventListener('click', () => {
            history.pushState(0, '', url);
            view.innerHTML = 'elsewhere';
          }),
        );
        """,
        urls=_make_url_array(case.expect_page, 3),
    )
    case.add_entry_page("<main id=view><div>a</div><div>b</div><div>c</div></main>", script)


def _add_pager(case, buttons: str) -> None:
    """Twelve result pages. Every request has a unique URL, and more than 40 requests fail the case."""
    requested_paths = []

    def respond(handler):
        requested_paths.append(handler.path)
        handler.reply(forbidden_path if len(requested_paths) > 40 else "", "text/plain")

    forbidden_path, results_path = case.forbid_path(), case.add_route(respond)
    script = render_template(
        """
        const files = $urls;
        const button = (label, to) =>
          Object.assign(document.createElement('button'), {
            textContent: label,
            disabled: to < 1 || to > 12,
            onclick: () => go(to),
          });
        async function go(current) {
          const forbiddenUrl = await (await fetch($url + '?token=' + Math.random())).text();
          new Image().src = forbiddenUrl || files[current - 1];
          const numbers = [...new Set([1, current - 1, current, current + 1, 12])].map((index) =>
            button(index, index),
          );
          pager.replaceChildren($buttons);
        }
        go(1);
        """,
        urls=_make_url_array(case.expect_image, 12),
        url=obfuscate_url(results_path),
        buttons=buttons,
    )
    case.add_entry_page(
        "<table><thead><tr><th aria-sort><button onclick=go(1)>Name</button></table><nav id=pager></nav>",
        script,
    )


def rerendered_pager(case):
    _add_pager(case, "button('Previous', current - 1), ...numbers, button('Next', current + 1)")


def pager_with_only_numbers(case):
    _add_pager(case, "...numbers")


def pager_without_numbers(case):
    _add_pager(case, "button('Previous', current - 1), button('Next', current + 1)")


def pager_that_renumbers_its_buttons(case):
    script = render_template(
        """
        const files = $urls;
        for (const button of pager.children)
          button.onclick = () => {
            const current = +button.textContent,
              first = Math.min(Math.max(current - 1, 1), 7);
            new Image().src = files[current - 1];
            [...pager.children].forEach((item, index) => (item.textContent = first + index));
          };
        """,
        urls=_make_url_array(case.expect_image, 9),
    )
    case.add_entry_page("<nav id=pager><button>1</button><button>2</button><button>3</button></nav>", script)


def rerendered_previous_comments_button(case):
    script = render_template(
        """
        const next = $urls;
        function older() {
          fetch(next.pop());
          box.innerHTML = next.length ? box.innerHTML : '';
        }
        """,
        urls=_make_url_array(case.expect_json, 5),
    )
    case.add_entry_page("<div id=box><button onclick=older()>View previous comments</button></div>", script)


def overlay_that_locks_scrolling(case):
    script = render_template(
        """
        document.body.style.position = 'fixed';
        shut.onclick = () => (document.body.style.position = '');
        onscroll = () => {
          if (scrollY > 2000) {
            onscroll = null;
            $load_image;
          }
        };
        """,
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(f"<button id=shut aria-label=Close></button>{TALL_SPACER}", script)


def links_with_click_handlers(case):
    script = render_template(
        """
        peek.onclick = (event) => {
          event.preventDefault();
          $load_image;
        };
        const zoom = () => import($url);
        gallery.addEventListener('click', (event) => {
          event.preventDefault();
          zoom();
        });
        whole.onclick = (event) => {
          event.preventDefault();
          fetch($forbidden_url);
        };
        """,
        load_image=make_image_script(case.expect_image()),
        url=obfuscate_url(case.expect_resource("0", JS)),
        forbidden_url=obfuscate_url(case.forbid_path()),
    )
    case.add_entry_page(
        f"""<a id=peek class=quick-view href={case.expect_page()}>Aperçu</a>
        <div id=gallery><a href={case.expect_image()}><img src={case.expect_image()}></a></div>
        <a id=whole href={case.expect_page()}>Article</a>""",
        script,
    )


def safe_controls_with_ambiguous_labels(case):
    script = render_template(
        """
        const files = $urls,
          open = (index) => index && (new Image().src = files[index]);
        onclick = (event) => open(event.target.dataset.n);
        """,
        urls=_make_url_array(case.expect_image, 4),
    )
    case.add_entry_page(
        f"""<button class=theme-btn data-n=0>Photo</button>
        <div class=marker-zoom-animated role=button data-n=1 style=height:9px></div>
        <button aria-expanded=false data-n=2>How do I pay?</button>
        <form action={case.forbid_path()}><button aria-expanded=false data-n=3>Details</button></form>
        <button aria-expanded=false onclick="fetch({obfuscate_url(case.forbid_path())})">Delete</button>
        <button aria-expanded=false onclick="fetch({obfuscate_url(case.forbid_path())})">Add to cart</button>
        <button class=add_to_wishlist onclick="fetch({obfuscate_url(case.forbid_path())})">♡</button>""",
        script,
    )


def hover_that_swaps_an_image(case):
    script = render_template(
        "card.onmouseenter = () => $load_image;", load_image=make_image_script(case.expect_image())
    )
    case.add_entry_page(f"<a id=card href={case.expect_page()}><img src={case.expect_image()}></a>", script)


def links_that_would_change_the_site(case):
    manual = case.expect_resource(make_page(), name="delete")
    body = render_template(
        """
        <a href='$forbidden_url?add-to-cart=12'>In den Korb</a>
        <a href=$manual>The delete operator</a>
        """,
        forbidden_url=case.forbid_path(),
        manual=manual,
    )
    case.add_entry_page(body)


def fragment_link_handled_by_script(case):
    script = render_template(
        "onhashchange = () => location.hash == '#about' && $load_image;",
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(
        f"<a href=#about>About</a><select><option value={case.expect_page()}>Elsewhere</select>", script
    )


def load_more_after_many_menus(case):
    item = "<p style=position:fixed><button onclick=0>item</button>"
    menu = f"document.body.insertAdjacentHTML('beforeend','{item}')"
    menu_buttons = "".join(
        f'<button class=m{index % 4} onclick="{menu}">{index}</button>' for index in range(30)
    )
    script = render_template(
        """
        const next = $urls,
          get = () => next.length && fetch(next.pop());
        b.onclick = () => get();
        """,
        urls=_make_url_array(case.expect_json, 3),
    )
    case.add_entry_page(f"{menu_buttons}<button id=b>عرض المزيد</button>", script)


def scripted_navigations(case):
    body = render_template(
        """
        <button onclick="location.href=$page_url_1">a</button>
        <button onclick="window.open().location=$page_url_2">b</button>
        <button onclick="Object.assign($link_1,{target:'_blank'}).click()">c</button>
        <button onclick="Object.assign($link_2,{download:''})
        .click()">d</button>
        <button onclick="history.back()">e</button>
        """,
        page_url_1=obfuscate_url(case.expect_page()),
        page_url_2=obfuscate_url(case.expect_page()),
        link_1=_make_link(obfuscate_url(case.expect_page())),
        link_2=_make_link(obfuscate_url(case.expect_resource("a,b", "text/csv"))),
    )
    case.add_entry_page(body)


def declarative_shadow_roots(case):
    body = render_template(
        """
        <div><template shadowrootmode=closed><a href=$page_url>in</a></template></div>
        <div><template shadowrootmode=open><button onclick="$load_image">b</button></template></div>
        """,
        page_url=case.expect_page(),
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(body)


def button_in_closed_shadow_root(case):
    script = render_template(
        """
        const root = host.attachShadow({ mode: 'closed' });
        root.innerHTML = '<button>Mehr</button>';
        root.addEventListener('click', () => $load_image);
        """,
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page("<div id=host></div>", script)


def frameset_and_image_map(case):
    image_map = case.expect_page(
        f"<img src={case.expect_image()} usemap=#m><map name=m><area href={case.expect_page()}></map>"
    )
    sandboxed = case.expect_page(
        f"<iframe sandbox src={case.expect_page(f'<a href={case.expect_page()}>on</a>')}></iframe>"
    )
    srcdoc_frame = case.expect_page(f"<iframe srcdoc='<a href={case.expect_page()}>on</a>'></iframe>")
    case.expect_resource(
        f"<frameset cols=*,*,*><frame src={image_map}><frame src={sandboxed}><frame src={srcdoc_frame}>",
        name="",
    )


def unsafe_controls_send_no_requests(case):
    body = render_template(
        """
        <form action=$forbidden_url_1><button>Suchen</button>
        <button type=button onclick=form.submit()>+</button></form>
        <button onclick="fetch($forbidden_url_2)">Abmelden</button>
        <button onclick="fetch($forbidden_url_3)">Αντίο</button>
        <button onclick="confirm('?')&&fetch($forbidden_url_4)">?</button>
        <button onclick="setTimeout(()=>navigator.sendBeacon($forbidden_url_5),900)">♥</button>
        <button onclick="onpagehide=document.onvisibilitychange=()=>
        navigator.sendBeacon($forbidden_url_6)">x</button>
        <a href=$page_url>on</a>
        """,
        forbidden_url_1=case.forbid_path(),
        forbidden_url_2=obfuscate_url(case.forbid_path()),
        forbidden_url_3=obfuscate_url(case.forbid_path("account/delete")),
        forbidden_url_4=obfuscate_url(case.forbid_path()),
        forbidden_url_5=obfuscate_url(case.forbid_path()),
        forbidden_url_6=obfuscate_url(case.forbid_path()),
        page_url=case.expect_page(),
    )
    case.add_entry_page(body)


# Consent

_WALL = "<style>body{overflow:hidden}</style><div id=wall style='position:fixed;inset:0;background:#fff'>"


def consent_is_rejected(case):
    rejection_path = case.expect_resource("noted", "text/plain")
    body = render_template(
        """
        $wall
        Wir verwenden Cookies.
        <button onclick="fetch($forbidden_url)">Alle akzeptieren</button>
        <button onclick="fetch($url,{method:'POST'})
        .then(()=>{wall.remove();$load_image})"
        >Nur notwendige</button></div>
        """,
        wall=_WALL,
        forbidden_url=obfuscate_url(case.forbid_path()),
        url=obfuscate_url(rejection_path),
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(body)


def consent_is_rejected_in_settings(case):
    body = render_template(
        """
        $wall
        Nous utilisons des cookies.
        <button onclick="fetch($forbidden_url)">Tout accepter</button>
        <button onclick="no.hidden=false">Paramétrer</button>
        <button id=no hidden onclick="wall.remove();$load_image">Tout refuser</button></div>
        """,
        wall=_WALL,
        forbidden_url=obfuscate_url(case.forbid_path()),
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(body)


def consent_is_given_to_a_wall_without_reject_button(case):
    case.add_entry_page(
        f"""{_WALL}Cookieを使用します
        <button onclick="wall.remove();{make_image_script(case.expect_image())}">同意する</button></div>"""
    )


def consent_is_not_given_to_a_banner(case):
    case.add_entry_page(
        f"""<p>{"The article is there for all to read. " * 40}</p><div style='position:fixed;bottom:0'>
        We use cookies. <button onclick="fetch({obfuscate_url(case.forbid_path())})">Accept</button></div>"""
    )


def consent_in_a_frame(case):
    notice = case.expect_page("Usamos cookies. <button onclick=parent.postMessage(0,'*')>Rechazar</button>")
    script = render_template(
        """
        onmessage = () => {
          wall.remove();
          setTimeout(() => $load_image, 2000);
        };
        """,
        load_image=make_image_script(case.expect_image()),
    )
    case.add_entry_page(
        f"<iframe id=wall style=position:fixed;width:100%;height:100% src={case.server.third_party}{notice}>"
        "</iframe>",
        script,
    )


def consent_by_form(case):
    article = make_page(script=make_image_script(case.expect_image()))
    choice = case.add_route(
        lambda handler: handler.reply(
            "", status=303, headers={"Location": case.root, "Set-Cookie": "chose=1"}
        )
    )
    wall = make_page(
        f"{_WALL}Cookies?<form method=post action={choice}><button>Reject all</button></form></div>"
    )
    case.add_route(
        lambda handler: handler.reply(article if "chose" in handler.headers.get("Cookie", "") else wall), ""
    )


# Resources that replay requests


def urls_in_unused_styles(case):
    body = render_template(
        """
        <p hidden style='background:url($image_url_1)'></p>
        <video poster=$image_url_2></video>
        <style>@media print{p{background:url($image_url_3)}}</style>
        <style id=made></style>
        <svg hidden><image href=$image_url_4 /></svg>
        <link rel=stylesheet media=print href=$url>
        """,
        image_url_1=case.expect_image(),
        image_url_2=case.expect_image(),
        image_url_3=case.expect_image(),
        image_url_4=case.expect_image(),
        url=case.expect_resource("a{}", CSS),
    )
    script = render_template(
        "made.sheet.insertRule('p:hover{background:url(' + $image_url + ')}');",
        image_url=obfuscate_url(case.expect_image()),
    )
    case.add_entry_page(body, script)


def unselected_srcset_candidates(case):
    case.add_entry_page(
        f"<img src={case.expect_image()} srcset='{case.expect_image()} 1x,{case.expect_image()} 1.5x'>"
    )


# Unusual documents


def replaced_globals(case):
    script = render_template(
        """
        b.onclick = () => $load_image_1;
        setTimeout(() => $load_image_2, 4000);
        const fail = () => {
          throw 1;
        };
        for (const item of [Array, String, Function, Promise, Map, WeakMap, Set, RegExp])
          for (const name of Object.getOwnPropertyNames(item.prototype))
            try {
              item.prototype[name] = fail;
            } catch {}
        Document.prototype.querySelectorAll =
          Element.prototype.getAttribute =
          EventTarget.prototype.dispatchEvent =
            fail;
        Array.prototype[Symbol.iterator] = fail;
        Object.prototype.toJSON = fail;
        JSON =
          Promise =
          Map =
          Set =
          Array =
          URL =
          Date =
          Math =
          Reflect =
          eval =
          setTimeout =
          requestAnimationFrame =
          performance =
            null;
        """,
        load_image_1=make_image_script(case.expect_image()),
        load_image_2=make_image_script(case.expect_image()),
    )
    case.add_entry_page(f"<a href={case.expect_page()}>on</a><button id=b>+</button>", script)


def strict_content_security_policy(case):
    script = case.expect_resource(f"setTimeout(()=>{make_image_script(case.expect_image())},5000)", JS)
    policy = "default-src 'none';script-src 'self';img-src 'self';require-trusted-types-for 'script'"
    page = f"<!doctype html><body><a href={case.expect_page()}>on</a><script src={script}></script>"
    case.expect_resource(page, name="", headers={"Content-Security-Policy": policy})


def sandboxed_redirect_obeys_robots(case):
    script = render_template(
        "onload = () => (location = '$forbidden_url');", forbidden_url=case.forbid_path("private")
    )
    page = make_page(f"<a href={case.expect_page()}>on</a>", script)
    case.expect_resource(page, name="", headers={"Content-Security-Policy": "sandbox allow-scripts"})
    case.robots.append(f"Disallow: {case.root}private")


def page_that_is_never_idle(case):
    advert = case.add_route(lambda handler: handler.reply("advert"))
    script = render_template(
        """
        setInterval(
          () => (slot.innerHTML = '<iframe src=$advert?' + Math.random() + '></iframe>'),
          2000,
        );
        setInterval(() => fetch('$advert?' + Date.now()), 700);
        (function spin() {
          slot.title = Math.random();
          requestAnimationFrame(spin);
        })();
        """,
        advert=advert,
    )
    case.add_entry_page(f"<p id=slot></p><a href={case.expect_page()}>on</a>", script)


def clobbered_form_properties(case):
    script = render_template(
        "onclick = () => (new Image().src = $image_url);", image_url=obfuscate_url(case.expect_image())
    )
    case.add_entry_page(
        "<form><input name=children><input name=parentElement><button type=button>+</button></form>", script
    )


def endless_dialogs(case):
    case.add_entry_page(f"<a href={case.expect_page()}>on</a>", "for(;;)alert(1)")


def endless_reloads(case):
    case.add_entry_page(f"<a href={case.expect_page()}>on</a>", "location.reload()")


def cookie_check(case):
    check, article = (
        make_page(script="document.cookie='ok=1';location.reload()"),
        make_page(script=make_image_script(case.expect_image())),
    )
    case.add_route(
        lambda handler: handler.reply(article if "ok=1" in handler.headers.get("Cookie", "") else check), ""
    )


def refresh_header(case):
    case.expect_resource(make_page(), HTML, "", headers={"Refresh": f"20; url={case.expect_page()}"})


def rewritten_document(case):
    markup = f"'<a href='+{obfuscate_url(case.expect_page())}+'>on</a>'"
    script = render_template(
        """
        setTimeout(() => {
          document.open();
          document.write($markup);
          document.close();
        }, 500);
        """,
        markup=markup,
    )
    case.add_entry_page(script=script)


def xhtml(case):
    link = f"<a href='{case.expect_page()}'>on</a>"
    page = f"<html xmlns='http://www.w3.org/1999/xhtml'><body>{link}</body></html>"
    case.expect_resource(page, "application/xhtml+xml", "")


def routes_and_their_anchors(case):
    script = render_template(
        "fetch({ '': '$json_url_1', '#/api': '$json_url_2' }[location.hash] ?? '$forbidden_url');",
        json_url_1=case.expect_json(),
        json_url_2=case.expect_json(),
        forbidden_url=case.forbid_path(),
    )
    case.add_entry_page(
        "<h2 id=usage>1</h2><h2 id=options>2</h2><a href='#/?id=usage'>a</a><a href='#/api?id=options'>b</a>"
        "<div id=op-pets><a href=#/pets>c</a><button aria-expanded=false>+</button></div>"
        "<div id=op-old_pets><a href=#/old_pets>d</a><button aria-expanded=false "
        "onclick=\"history.pushState(0,'','#/old pets');previousSibling.remove()\">+</button></div>",
        script,
    )
