import contextlib
import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.errors import UsageError
from browsercrawl.settings.seed_list import read_seeds

EXPECTED_SEEDS = ["https://a.org/", "https://b.org/x,y"]


@pytest.mark.parametrize(
    "data",
    [
        b"https://a.org/\nhttps://b.org/x,y",
        b"\xef\xbb\xbf# Our list\r\n\r\n  a.org  # the first\r\nHTTPS://B.ORG/x,y\r\n\r\n",
        b"a.org\rb.org/x,y\r",
        b'URL\nhttps://a.org/\n"https://b.org/x,y"\n',
        b"https://a.org/,\nhttps://b.org/x,y\n",
        b"a.org; b.org/x,y",
        b"https://a.org/ https://b.org/x,y",
        b"To archive\n- https://a.org/\n  - [x] b.org/x,y\n",
        "9. a.org\r\n10) https://b.org/x,y".encode("utf-16"),
        "\N{BULLET} <https://a.org/>\n---\n* <https://b.org/x,y>".encode(),
        b'## Sites\n- [A, our #1](https://a.org/)\n- [https://c.org/](https://b.org/x,y "B")\n',
        b"| Name | Link |\r\n|---|:--:|\r\n| A | <https://a.org/> |\r\n| B | [B](https://b.org/x,y) |\r\n",
        b'=HYPERLINK("https://a.org/","A (new), c.org")\n=hyperlink("https://b.org/x,y"; B2)\n',
        b'name,url\nA,=HYPERLINK("a.org","A")\nB,"=HYPERLINK(""https://b.org/x,y"",""The """"B"""""")"\n',
        b'=HYPERLINK("https://a.org/")\tA\n=HYPERLINK("https://b.org/x,y","B")\tB\n',
        b'Sites, 2026,,\n,,\n#,Name,Web address,Notes\n1,A,a.org,"two\nlines"\n,,,\n2,B,"b.org/x,y",\n',
        b"sep=;\nname;seed;found via\nA;a.org;https://c.org/\nB;b.org/x,y;https://c.org/\nTotal: 2;;\n",
        b'name,url\nBoth,"https://a.org/\nhttps://b.org/x,y"\n',
        b'name,url\nBoth,"https://a.org/; https://b.org/x,y"\n',
        b'Saved from https://c.org/\nname,url\nA,a.org\nB,"b.org/x,y"\n',
        b'A,https://a.org/\nB,"https://b.org/x,y"\n',
        "Tittel\tLenke\r\nBlåbær\thttps://a.org/\r\nØl\thttps://b.org/x,y\r\n".encode("utf-16"),
        "Titre;URL\nCafé;https://a.org/\nThé;https://b.org/x,y\n".encode("cp1252"),
    ],
)
def test_seed_list_formats(data):
    assert read_seeds(data, "seeds") == EXPECTED_SEEDS


@pytest.mark.parametrize(
    ("line", "url"),
    [
        ("Library.Example/News", "https://library.example/News"),
        ("bücher.example", "https://xn--bcher-kva.example/"),
        ("library.example:8080", "http://library.example:8080/"),
        ("library.example:8443/a", "https://library.example:8443/a"),
        ("localhost", "http://localhost/"),
        ("intranet:8000", "http://intranet:8000/"),
        ("192.0.2.7/a", "http://192.0.2.7/a"),
        ("[::1]:8000", "http://[::1]:8000/"),
        ("https://a.org/@52.1,4.3;z", "https://a.org/@52.1,4.3;z"),
        ("https://a.org/#/route", "https://a.org/#/route"),
        ("[Mercury](https://a.org/Mercury_(planet))", "https://a.org/Mercury_(planet)"),
        ("https://a.org/?q=<https://b.org/>&r", "https://a.org/?q=%3Chttps://b.org/%3E&r"),
    ],
)
def test_line_is_parsed_to_an_absolute_url(line, url):
    assert read_seeds(line.encode(), "seeds") == [url]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_encodings_are_read_with_or_without_a_bom(encoding):
    assert read_seeds("https://a.org/é\n".encode(encoding), "seeds") == ["https://a.org/%C3%A9"]


def test_directives_and_per_seed_columns_are_preserved():
    assert read_seeds(b"+b.org\na.org\n-http://(org,a,)/x", "s") == [
        "+b.org",
        EXPECTED_SEEDS[0],
        "-http://(org,a,)/x",
    ]
    table = b"url,Scope,Max hops\na.org,Host,2\n"
    assert read_seeds(table, "s") == [{"url": EXPECTED_SEEDS[0], "scope": "host", "max_hops": "2"}]
    assert read_seeds(b'url,max_hops\na.org,"1,000"', "s") == [
        {"url": EXPECTED_SEEDS[0], "max_hops": "1,000"}
    ]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"a.org\n\nhtp://b.org\n", "list, line 3: `htp://b.org` is not a web address"),
        (b"https//a.org\nb.org\n", "line 1"),
        (b"a,org\nb.org\n", "line 1"),
        (b"Town hall: https://a.org/\nhttps://b.org/\n", "line 1: `Town hall: https://a.org/` is not a URL"),
        (b"a.org\n- a.org/private/\n", "line 2: `-` could be a bullet or change the scope"),
        (b"- https://a.org/\n- b\n", "line 2: `b`"),
        (b'url,name\na.org,A\n=HYPERLINK("htp://b.org","B"),B\n', "line 3: `htp://b.org`"),
        (b"intranet\nb.org\n", "line 1"),
        (b"a.org\nme@b.org\n", "line 2"),
        (b"a.org\nhttps://b.org/my file\n", "%20"),
        (b"name,url\nA,see notes\nB,b.org\n", "line 2: `see notes`"),
        (b"name,url\nA,a.org\nhttps://b.org/,\n", "line 3: the other rows have their URL in column 2"),
        (b"url,scope\na.org,everything\n", "line 2: scope"),
        (b"url,max_hops\na.org,n/a\n", "line 2: max_hops is `n/a`: Input should be a whole number"),
        (b"url;max_hops\na.org;1.000\n", "line 2: `1.000` could have thousands or decimals"),
        ("https://a.org/café".encode("cp1252"), "save it as UTF-8"),
        (b"https://a.org/,12\nhttps://b.org/,7\n", "could separate columns or be part of the URL"),
        (b"name,url\nA,https://b.org/x,y\n", "line 2: it has more cells"),
        (b"# nothing\n", "has no seeds"),
        (b"PK\x03\x04", "Save it as CSV"),
    ],
)
def test_error_gives_the_line_number(data, expected):
    try:
        message = "\n".join(seed["skipped"] for seed in read_seeds(data, "list") if isinstance(seed, dict))
    except UsageError as error:
        message = str(error)
    assert expected in message


def test_refused_list_names_its_first_errors():
    with pytest.raises(UsageError) as error:
        read_seeds(b"a.org\n" + b"htp://b.org\n" * 50, "list")
    *named, last = str(error.value).splitlines()
    assert [line.split(":")[0] for line in named] == [f"list, line {number}" for number in range(2, 22)]
    assert last == "and 30 more"


@pytest.mark.parametrize("cell", ["", "N/A", "-", "None", "\N{EM DASH}"])
def test_row_with_a_placeholder_instead_of_a_url_is_skipped(cell):
    assert read_seeds(f"name,url\nA,{cell}\nB,b.org\n".encode(), "list") == ["https://b.org/"]
    assert read_seeds(f"url,name\nb.org,B\n{cell},A\n".encode(), "list") == ["https://b.org/"]


@given(
    st.lists(st.text("ab ,;\"'\n-é", max_size=8), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.integers(0, 2),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_table_with_headings_gives_its_url_column(notes, delimiter, column, encoding):
    seeds = [f"https://a.org/{number};x,y" for number in range(len(notes))]
    text = io.StringIO()
    for url, others in zip(
        ["URL", *seeds], [["Name", "Notes"], *([note] * 2 for note in notes)], strict=True
    ):
        csv.writer(text, delimiter=delimiter).writerow([*others[:column], url, *others[column:]])
    assert read_seeds(text.getvalue().encode(encoding), "seeds") == seeds


@given(st.binary(max_size=40) | st.text('htps:/a.org,;\t"#\n+-@[]()< >', max_size=40).map(str.encode))
def test_arbitrary_input_gives_seeds_or_a_usage_error(data):
    with contextlib.suppress(UsageError):
        assert read_seeds(data, "seeds")
