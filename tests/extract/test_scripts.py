"""Lazy code in scripts, and the files of a Pagefind index."""

import gzip
import json

import cbor2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from browsercrawl.extract.pagefind import find_pagefind_references
from browsercrawl.extract.scripts import find_script_references

ORIGIN = "https://example.org"
SCRIPT_URL = f"{ORIGIN}/app/static/js/main.js"
CASES = {
    "imports": (
        'import{a}from"./a.js";import"../b.mjs";f=()=>import(`./c.js`)',
        ["/app/static/js/a.js", "/app/static/b.mjs", "/app/static/js/c.js"],
    ),
    "module URL": ('new Worker(new URL("worker.js",import.meta.url))', ["/app/static/js/worker.js"]),
    "dependency list": (
        'm.f=["static/js/Map-Bx3k_9aQ.js","static/css/Map.0f3a9c1d.css"]',
        ["/app/static/js/Map-Bx3k_9aQ.js", "/app/static/css/Map.0f3a9c1d.css"],
    ),
    "source file names": ('{"./src/application.js":1,"node_modules/x/index.js":2};name="Chart.js"', []),
    "chunk map": (
        'r.u=e=>"static/js/"+(({7:"map"})[e]||e)+"."+({7:"aa",2e3:"bb"})[e]+".js",r.x=1',
        ["/app/static/js/map.aa.js", "/app/static/js/2000.bb.js"],
    ),
    "chunk map in a function": (
        'r.p="/cdn/",r.miniCssF=function(e){return"css/"+e+"."+{3:"cc"}[e]+".css"}',
        ["/cdn/css/3.cc.css"],
    ),
    "chunk ids without a map": ('r.u=e=>e+".bundle.js";r.e(41).then(f)', ["/app/static/js/41.bundle.js"]),
    "chunk name from a variable": ('r.u=e=>base+e+".js";r.e(41)', []),
    "precache manifest": (
        'p([{url:"/logo.svg",revision:"1"},{"revision":null,"url":"/a.css"},{url:"/x.html",revision:"2"}])',
        ["/logo.svg", "/a.css"],
    ),
    "precache list": (
        'const files=["/","/a.png",base+"/b.woff2"];addEventListener("install",()=>caches.open("v1"))',
        ["/a.png", "/b.woff2"],
    ),
    "list outside a service worker": ('const files=["/a.png"]', []),
}


@pytest.mark.parametrize(("source", "expected_paths"), CASES.values(), ids=CASES)
def test_script_references(source, expected_paths):
    assert find_script_references(source, SCRIPT_URL) == [ORIGIN + path for path in expected_paths]


def test_pagefind_entry_leads_to_every_file_of_the_index():
    base = f"{ORIGIN}/pagefind/"
    entry = json.dumps({"languages": {"en": {"hash": "en_1", "wasm": "en"}}}).encode()
    assert find_pagefind_references(entry, base + "pagefind-entry.json?ts=1") == [
        base + "pagefind.en_1.pf_meta",
        base + "wasm.en.pagefind",
    ]
    metadata = cbor2.dumps(["1.4.0", [["en_p", 9]], [["a", "z", "en_i"]], [["tag", "en_f"]], []])
    assert find_pagefind_references(gzip.compress(b"pagefind_dcd" + metadata), base + "x.pf_meta") == [
        base + "index/en_i.pf_index",
        base + "filter/en_f.pf_filter",
        base + "fragment/en_p.pf_fragment",
    ]


@settings(derandomize=True, max_examples=100)
@given(st.binary(max_size=40), st.sampled_from(["x.pf_meta", "pagefind-entry.json"]))
def test_malformed_pagefind_file_raises_no_error(body, name):
    assert all(url.startswith(ORIGIN) for url in find_pagefind_references(body, f"{ORIGIN}/{name}"))
