import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.extract.embeds import find_embeds, has_embeds
from browsercrawl.extract.references import MAX_REFERENCES
from browsercrawl.util.urls import normalize_url

BASE = "https://site.test/v/"


def find_relative_embeds(name, text):
    urls = find_embeds(text.encode(), "", BASE + name).urls
    return [url.removeprefix(BASE) for url in urls]


@pytest.mark.parametrize(
    ("media_type", "name", "expected"),
    [
        ("text/css", "sheet", True),
        ("application/x-mpegurl", "play", True),
        ("application/octet-stream", "a.M3U8?token=1", True),
        ("application/json", "manifest.json", True),
        ("application/json", "data.json", False),
        ("video/mp2t", "a.m3u8/1.ts", False),
    ],
)
def test_has_embeds(media_type, name, expected):
    assert has_embeds(media_type, BASE + name) is expected


MULTIVARIANT = """\ufeff#EXTM3U\r
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="lo",NAME="English",URI="en-lo.m3u8"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="hi",NAME="English",URI="en-hi.m3u8"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="hi",NAME="In the video"
#EXT-X-MEDIA:TYPE=SUBTITLES,GROUP-ID="s",NAME="Deutsch, SDH",URI="de.m3u8"
#EXT-X-STREAM-INF:BANDWIDTH=900000,CODECS="avc1.4d401e,mp4a.40.2",AUDIO="lo",SUBTITLES="s"
low.m3u8
#EXT-X-STREAM-INF:BANDWIDTH=4000000,AUDIO="hi",SUBTITLES="s"
high.m3u8
#EXT-X-I-FRAME-STREAM-INF:BANDWIDTH=9000000,URI="frames.m3u8"
"""
MEDIA = """#EXTM3U
#EXT-X-TARGETDURATION:4.5
#EXT-X-PROGRAM-DATE-TIME:yesterday
#EXT-X-MAP:URI="init.mp4",BYTERANGE="720@0"
#EXT-X-KEY:METHOD=AES-128,URI="1.key"
#EXT-X-KEY:METHOD=SAMPLE-AES,URI="licence",KEYFORMAT="com.example.drm"
#EXTINF:4,
#EXT-X-BYTERANGE:100@0
all.m4s
#EXTINF:4,
#EXT-X-BYTERANGE:100
all.m4s
#EXT-X-KEY:METHOD=AES-128,URI="2.key"
#EXTINF:4
last.m4s?t=1
"""


def test_hls_takes_the_best_rendition_with_its_groups():
    playlist = MULTIVARIANT.replace("BANDWIDTH=", "RESOLUTION=1x1,BANDWIDTH=", 1).replace(
        "\nhigh.m3u8", ",RESOLUTION=2x2\nhigh.m3u8"
    )
    assert find_relative_embeds("a.m3u8", playlist) == ["high.m3u8", "en-hi.m3u8", "de.m3u8"]


def test_hls_selects_first_highest_resolution():
    ladder = [(9, "640x360"), (5, "1920x1080"), (7, "1920x1080")]
    variants = (f"#EXT-X-STREAM-INF:BANDWIDTH={rate},RESOLUTION={size}\n{rate}\n" for rate, size in ladder)
    assert find_relative_embeds("a.m3u8", "".join(variants)) == ["5"]


def test_hls_without_resolutions_selects_the_variant_of_each_replay_tool():
    variants = (f"#EXT-X-STREAM-INF:BANDWIDTH={rate}\n{rate}\n" for rate in (5, 9, 7))
    assert find_relative_embeds("a.m3u8", "".join(variants)) == ["5", "9"]


def test_hls_segments_keys_and_maps():
    assert find_relative_embeds("a.m3u8", MEDIA) == ["1.key", "2.key", "init.mp4", "all.m4s", "last.m4s?t=1"]


def build_mpd(periods, seconds=5):
    length = f'mediaPresentationDuration="PT0H0M{seconds}S"' if seconds else 'type="dynamic"'
    return f'<?xml version="1.0"?><MPD xmlns="urn:mpeg:dash:schema:mpd:2011" {length}>{periods}</MPD>'


def build_period(addressing, attributes=""):
    rendition = f'<Representation id="r" bandwidth="8">{addressing}</Representation>'
    return f"<Period {attributes}><AdaptationSet>{rendition}</AdaptationSet></Period>"


def build_timeline(runs):
    return f'<SegmentTemplate media="$Time$"><SegmentTimeline>{runs}</SegmentTimeline></SegmentTemplate>'


TRACKS = build_mpd("""<BaseURL>m/</BaseURL><Period>
    <SegmentTemplate timescale="10" duration="30" initialization="$RepresentationID$"/>
    <AdaptationSet mimeType="video/mp4"><SegmentTemplate media="$RepresentationID$-$Number%02d$"/>
        <Representation id="low" bandwidth="900"/><Representation id="high" bandwidth="4000"/></AdaptationSet>
    <AdaptationSet mimeType="audio/mp4"><SegmentTemplate media="a$Number$" startNumber="0"/>
        <Representation id="sound"/></AdaptationSet></Period>""")


def test_dash_takes_the_best_rendition_of_each_track():
    expected = ["high", "high-01", "high-02", "sound", "a0", "a1"]
    assert find_relative_embeds("a.mpd", TRACKS) == [f"m/{name}" for name in expected]


@pytest.mark.parametrize(
    ("addressing", "expected"),
    [
        (build_timeline('<S t="10" d="2" r="1"/><S d="3"/><S t="30" d="1"/>'), ["10", "12", "14", "30"]),
        (build_timeline('<S d="1" r="-1"/><S t="2" d="2" r="-1"/>'), ["0", "1", "2", "4"]),
        ('<SegmentTemplate media="$Bandwidth$$$$Number$" duration="5"/>', ["8$1"]),
        ('<SegmentList><Initialization sourceURL="i"/><SegmentURL media="a"/></SegmentList>', ["i", "a"]),
        ('<BaseURL>a.mp4</BaseURL><SegmentList><SegmentURL mediaRange="0-9"/></SegmentList>', ["a.mp4"]),
        ('<BaseURL> a.mp4 </BaseURL><SegmentBase indexRange="0-9"/>', ["a.mp4"]),
        ('<SegmentTemplate initialization="i" media="$Number$" duration="0"/>', ["i"]),
    ],
)
def test_dash_addressing(addressing, expected):
    assert find_relative_embeds("a.mpd", build_mpd(build_period(addressing))) == expected


def test_each_dash_period_has_its_own_length():
    first, second, third = (f'<SegmentTemplate media="{name}$Number$" duration="1"/>' for name in "abc")
    periods = (
        build_period(first, 'duration="PT1S"') + build_period(second) + build_period(third, 'start="PT3S"')
    )
    assert find_relative_embeds("a.mpd", build_mpd(periods, seconds=4.5)) == ["a1", "b1", "b2", "c1", "c2"]


def test_live_stream_without_timeline_yields_only_initialization():
    addressing = '<SegmentTemplate initialization="i" media="$Number$" duration="2"/>'
    assert find_relative_embeds("a.mpd", build_mpd(build_period(addressing), seconds=None)) == ["i"]


def test_unbounded_timeline_is_truncated():
    assert (
        len(
            find_relative_embeds(
                "a.mpd", build_mpd(build_period(build_timeline('<S d="1" r="999999999999"/>')))
            )
        )
        == MAX_REFERENCES
    )


def test_dash_entities_are_not_expanded(tmp_path):
    (tmp_path / "secret").write_text("secret")
    doctype = f'<!DOCTYPE MPD [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    assert find_relative_embeds(
        "a.mpd", f"{doctype}<MPD>{build_period('<BaseURL>a&e;</BaseURL>')}</MPD>"
    ) == ["a"]


def test_web_app_manifest_images():
    manifest = {
        "icons": [{"src": "a.png"}, {"src": 5}, "b.png"],
        "screenshots": [{"src": "c.png"}],
        "shortcuts": [{"url": "no", "icons": [{"src": "d.png"}]}],
    }
    assert find_relative_embeds("app.webmanifest", json.dumps(manifest)) == ["a.png", "c.png", "d.png"]
    assert find_relative_embeds("app.webmanifest", "[" * 100_000) == []


@pytest.mark.parametrize(("name", "text"), [("a.m3u8", MULTIVARIANT), ("a.m3u8", MEDIA), ("a.mpd", TRACKS)])
@given(st.data())
def test_corrupt_manifest_yields_normalized_urls(name, text, data):
    start = data.draw(st.integers(0, len(text)))
    damaged = (
        text[:start]
        + data.draw(st.text('0-e.,="\n', max_size=3))
        + text[start + data.draw(st.integers(0, 9)) :]
    )
    assert all(normalize_url(url) == url for url in find_embeds(damaged.encode(), "", BASE + name).urls)


@pytest.mark.parametrize(("segment_count", "is_truncated"), [(3, False), (4, True)])
def test_reference_limit_is_reported(monkeypatch, segment_count, is_truncated):
    monkeypatch.setattr("browsercrawl.extract.references.MAX_REFERENCES", 3)
    playlist = "#EXTM3U\n" + "".join(f"#EXTINF:4,\n{index}.ts\n" for index in range(segment_count))
    embeds = find_embeds(playlist.encode(), "", BASE + "a.m3u8")
    assert (len(embeds.urls), bool(embeds.reached_limit)) == (3, is_truncated)
