"""URL extraction from JavaScript: imports, bundlers' chunk lists and maps, and precache lists."""

import re
from collections.abc import Iterator

from browsercrawl.extract.references import resolve_embed_urls
from browsercrawl.util.urls import split_url

_PATH = r"[\w@~./%+$\[\]():-]{1,300}?"
_CODE_PATH = re.compile(rf"""["'`]({_PATH}\.(?:m?js|css|wasm))(\?[\w=&.-]{{1,60}})?["'`]""", re.ASCII)
_IMPORT_PREFIX = re.compile(r"(?:\bimport\s*\(?|\bfrom)\s*$")
_MODULE_URL_SUFFIX = re.compile(r"\s*,\s*import\.meta\.url")
# Eight or more characters of a file name that are no plain word.
_CONTENT_HASH = re.compile(r"(?:^|[./-])(?=[\w-]{0,30}?(?:\d|[a-z][A-Z]|[A-Z]{2}))[\w-]{8,}(?:\.\w+)+$")

_STRING = r"""(?:"[^"\\\n]{0,200}"|'[^'\\\n]{0,200}')"""
_MAP_KEY = rf"(?:[\w$]+|{_STRING})"
_MAP_ENTRY = re.compile(rf"({_MAP_KEY})\s*:\s*({_STRING})")
_MAP = rf"\{{(?:\s*{_MAP_KEY}\s*:\s*{_STRING}\s*,?)*+\s*\}}"
# webpack and Rspack name a chunk by concatenating strings, its id, and lookups of the id in object literals.
_CHUNK_FUNCTION = re.compile(
    r"\.(?:u|k|miniCssF)\s*=\s*(?:function\s*)?\(?([\w$]+)\)?\s*(?:=>)?\s*(?:\{\s*return\b)?"
)
_CHUNK_TERM = re.compile(
    rf"[\s(]*+(?:(?P<text>{_STRING})|(?P<map>{_MAP})\)?\[[\w$]+\](?P<default>\s*\|\|\s*[\w$]+)?|(?P<name>[\w$]+))"
    r"[\s)]*+(?P<plus>\+)?"
)
_CHUNK_CONDITION = re.compile(rf"\s*[\w$]+\s*===?\s*[\w$]+\s*\?\s*{_STRING}\s*:")
_CHUNK_REQUEST = re.compile(r"\.e\((\d+)\)")
_PUBLIC_PATH = re.compile(rf"\.p\s*=\s*({_STRING})")

_PRECACHE_ENTRY = re.compile(
    rf"""\{{\s*(?:["']?revision["']?\s*:[^,{{}}]{{1,80}},\s*["']?url["']?\s*:\s*({_STRING})"""
    rf"""|["']?url["']?\s*:\s*({_STRING})\s*,\s*["']?revision\b)"""
)
_SERVICE_WORKER = re.compile(r"""\bcaches\.open\(""")
_INSTALL_EVENT = re.compile(r"""["'`]install["'`]|\boninstall\b""")
_LIST_ITEM = re.compile(
    rf"""[\[,]\s*(?:[\w$]+\s*\+\s*)?["'`]({_PATH}\.\w{{2,11}})["'`]\s*(?=[,\]])""", re.ASCII
)
_DOCUMENT_PATH = re.compile(r"(?:/[^./]*|\.(?:[sx]?html?|php|aspx?|jsp))$", re.IGNORECASE)


def find_script_references(source: str, script_url: str) -> list[str]:
    """The files that the script at `script_url` may load later. Pages are left to the scope rules."""
    references = [
        *_find_code_paths(source, script_url),
        *_find_mapped_chunks(source, script_url),
        *_find_precached_paths(source),
    ]
    found = resolve_embed_urls(references, script_url)
    return [url for url in found if not _DOCUMENT_PATH.search(split_url(url).path)]


def _find_code_paths(source: str, script_url: str) -> Iterator[str]:
    """Bundles also contain the names of their source files, so a path needs an import or a content hash."""
    for match in _CODE_PATH.finditer(source):
        path, query = match[1], match[2] or ""
        is_explicit = path.startswith(("./", "../", "/", "http://", "https://"))
        is_import = _IMPORT_PREFIX.search(source[max(match.start() - 12, 0) : match.start()])
        has_hash = _CONTENT_HASH.search(path.rpartition("/")[2])
        if (is_explicit and (is_import or has_hash)) or _MODULE_URL_SUFFIX.match(source, match.end()):
            yield path + query
        elif has_hash and (base := _find_output_root(path, script_url)):
            yield base + path + query


def _find_output_root(path: str, script_url: str) -> str | None:
    """A bundler's paths are relative to its output root, which also contains the script."""
    directory, separator, _ = path.partition("/")
    root, found, _ = split_url(script_url).path.rpartition(f"/{directory}/")
    return f"{root}/" if separator and found else None


def _find_mapped_chunks(source: str, script_url: str) -> Iterator[str]:
    for function in _CHUNK_FUNCTION.finditer(source):
        terms = _parse_concatenation(source, function.end(), parameter=function[1])
        maps = [_parse_map(term["map"]) if term["map"] else {} for term in terms]
        chunk_ids = [key for entries in maps for key in entries]
        if terms and not any(term["map"] and not term["default"] for term in terms):
            chunk_ids += _CHUNK_REQUEST.findall(source)
        public_path = match[1][1:-1] if chunk_ids and (match := _PUBLIC_PATH.search(source)) else ""
        for chunk_id in dict.fromkeys(chunk_ids):
            parts = [
                _evaluate_term(term, entries, chunk_id) for term, entries in zip(terms, maps, strict=True)
            ]
            path = "".join(filter(None, parts))
            if None not in parts and path.partition("?")[0].endswith((".js", ".mjs", ".css")):
                yield (_find_output_root(path, script_url) or public_path) + path


def _parse_concatenation(source: str, index: int, parameter: str) -> list[re.Match[str]]:
    """The terms of the expression at `index`. Empty if it uses a variable other than `parameter`."""
    while condition := _CHUNK_CONDITION.match(source, index):  # its literal is found like any other
        index = condition.end()
    terms = []
    while (term := _CHUNK_TERM.match(source, index)) and term["name"] in (None, parameter):
        terms.append(term)
        if not term["plus"]:
            return terms
        index = term.end()
    return []


def _parse_map(literal: str) -> dict[str, str]:
    entries = {key.strip("\"'"): value[1:-1] for key, value in _MAP_ENTRY.findall(literal)}
    # A minifier writes the id 2000 as 2e3.
    return {
        str(int(float(key))) if re.fullmatch(r"\d{1,9}e\d", key) else key: value
        for key, value in entries.items()
    }


def _evaluate_term(term: re.Match[str], entries: dict[str, str], chunk_id: str) -> str | None:
    if term["map"]:
        return entries.get(chunk_id, chunk_id if term["default"] else None)
    return term["text"][1:-1] if term["text"] else chunk_id


def _find_precached_paths(source: str) -> Iterator[str]:
    if "revision" in source:
        yield from ((first or second)[1:-1] for first, second in _PRECACHE_ENTRY.findall(source))
    if _SERVICE_WORKER.search(source) and _INSTALL_EVENT.search(source):
        yield from _LIST_ITEM.findall(source)
