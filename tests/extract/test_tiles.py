"""Tile URLs are inferred from the requests and descriptors that a page loaded."""

import json
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.extract.tiles.images import find_descriptor_urls, parse_descriptor
from browsercrawl.extract.tiles.maps import find_map_layers

ORIGIN = "https://example.org"
VIEW = list(product((10, 11), (20, 21)))


def infer_urls(loaded, descriptor=b""):
    (layer,) = find_map_layers(loaded if isinstance(loaded, dict) else dict.fromkeys(loaded, False))
    layer.read_descriptor(descriptor)
    return {url for tiles in layer.list_nearby_tiles(1, 1) for url in layer.make_urls(tiles)}


@pytest.mark.parametrize(
    "template",
    [
        "/{z}/{x}/{y}.png",
        "/v4/{z}/{x}/{y}@2x.webp?key=1",
        "/data/{z}/{x}/{y}.vector.pbf",
        "/MapServer/tile/{z}/{y}/{x}",
        "/map_{z}_{x}_{y}.jpg",
        "/wmts/roads/EPSG:3857:{z}/{y}/{x}.png",
        "/wmts/roads/{z:02}/{y}/{x}.png",
        "/vt/lyrs=m&x={x}&y={y}&z={z}",
        "/service?TileMatrixSet=EPSG%3A3857&TileMatrix=EPSG%3A3857%3A{z}&TileCol={x}&TileRow={y}",
    ],
)
def test_map_covers_one_level_and_one_viewport(template):
    def make_urls(zoom, xs, ys):
        return {ORIGIN + template.format(z=zoom, x=x, y=y) for x, y in product(xs, ys)}

    loaded = make_urls(6, (10, 11), (20, 21))
    around = make_urls(6, range(8, 14), range(18, 24)) - loaded
    zoomed = make_urls(7, range(20, 24), range(40, 44)) | make_urls(5, range(4, 7), range(9, 12))
    assert infer_urls(loaded) == around | zoomed


@pytest.mark.parametrize("compute_hash", [lambda z, x, y: x + y, lambda z, x, y: (x << z) + y])
def test_subdomain_follows_the_rule_of_the_library(compute_hash):
    def make_url(zoom, x, y):
        return f"https://{'abc'[compute_hash(zoom, x, y) % 3]}.example.org/{zoom}/{x}/{y}.png"

    inferred = infer_urls([make_url(5, x, y) for x, y in product(range(9, 12), repeat=2)])
    assert inferred
    assert all(url == make_url(*map(int, url[:-4].split("/")[3:])) for url in inferred)


def test_tiles_loaded_by_clicks_do_not_extend_the_range():
    loaded = {f"{ORIGIN}/6/{x}/{y}.png": False for x, y in VIEW} | {f"{ORIGIN}/9/80/160.png": True}
    assert {url.split("/")[3] for url in infer_urls(loaded)} == {"5", "6", "7"}


def test_map_stays_within_the_world():
    assert infer_urls([f"{ORIGIN}/0/0/0.png"]) == {f"{ORIGIN}/1/{x}/{y}.png" for x in (0, 1) for y in (0, 1)}


def test_tilejson_limits_the_zoom_levels():
    style = {"sources": {"roads": {"tiles": [ORIGIN + "/{z}/{x}/{y}.pbf"], "maxzoom": 6}}}
    inferred = infer_urls([f"{ORIGIN}/6/{x}/{y}.pbf" for x, y in VIEW], json.dumps(style).encode())
    assert {url.split("/")[3] for url in inferred} == {"5", "6"}


def test_wmts_capabilities_give_the_ratio_between_levels():
    matrices = "".join(
        f"<TileMatrix><Identifier>{zoom}</Identifier><ScaleDenominator>{scale}</ScaleDenominator>"
        "<TileWidth>256</TileWidth><MatrixWidth>99</MatrixWidth><MatrixHeight>99</MatrixHeight></TileMatrix>"
        for zoom, scale in ((1, 3000), (2, 1000))
    )
    matrix_set = f"<TileMatrixSet><Identifier>grid</Identifier>{matrices}</TileMatrixSet>"
    capabilities = f"<Capabilities><Contents>{matrix_set}</Contents></Capabilities>".encode()
    inferred = infer_urls([f"{ORIGIN}/grid/1/{x}/{y}.png" for x, y in VIEW], capabilities)
    expected = {f"{ORIGIN}/grid/2/{x}/{y}.png" for x, y in product(range(30, 36), range(60, 66))}
    assert {url for url in inferred if "/grid/2/" in url} == expected


@pytest.mark.parametrize("template", ["/2024/11/1{}.jpg", "/textiles/12/1/{}.jpg", "/app-1-2-{}.js"])
def test_other_numbered_urls_are_not_maps(template):
    assert not find_map_layers({ORIGIN + template.format(index): False for index in range(5)})


def list_paths(descriptor, path, loaded=()):
    body = (descriptor if isinstance(descriptor, str) else json.dumps(descriptor)).encode()
    image = parse_descriptor(body, ORIGIN + path, [ORIGIN + tile for tile in loaded])
    return [url.removeprefix(ORIGIN) for url in image.iter_urls()]


def test_deep_zoom():
    xml = '<Image xmlns="urn:x" Format="png" TileSize="254"><Size Width="600" Height="200"/></Image>'
    paths = list_paths(xml, "/a.dzi?v=1")
    assert len(paths) == 9 + 2 + 3
    assert (paths[0], paths[-1]) == ("/a_files/0/0_0.png?v=1", "/a_files/10/2_0.png?v=1")


def test_zoomify_tile_groups():
    xml = '<IMAGE_PROPERTIES WIDTH="4096" HEIGHT="4096" NUMTILES="341" TILESIZE="256"/>'
    paths = list_paths(xml, "/a/ImageProperties.xml")
    assert len(paths) == 341
    assert paths[255:257] == ["/a/TileGroup0/4-10-10.jpg", "/a/TileGroup1/4-11-10.jpg"]


@pytest.mark.parametrize(
    ("version", "loaded", "expected"),
    [
        (2, [], ["full/351,", "0,0,512,300/512,", "512,0,189,300/189,"]),
        (3, [], ["full/351,150", "0,0,512,300/512,300", "512,0,189,300/189,300"]),
        (3, ["0,0,512,300/512,"], ["full/351,", "0,0,512,300/512,", "512,0,189,300/189,"]),
    ],
)
def test_iiif(version, loaded, expected):
    info = {"@context": f"http://iiif.io/api/image/{version}/context.json", "width": 701, "height": 300}
    info |= {
        "id" if version == 3 else "@id": f"{ORIGIN}/a",
        "tiles": [{"width": 512, "scaleFactors": [1, 2]}],
    }
    paths = list_paths(info, "/a/info.json", [f"/a/{tile}/0/default.jpg" for tile in loaded])
    assert paths == [f"/a/{tile}/0/default.jpg" for tile in expected]


def test_huge_image_with_an_invalid_id_has_no_tiles():
    info = {"@context": "iiif", "id": "urn:a", "width": 10**7, "height": 10**7}
    assert not list_paths(info | {"tiles": [{"width": 1, "scaleFactors": [1]}]}, "/a/info.json")


def test_descriptor_urls_are_derived_from_tiles_but_not_thumbnails():
    paths = ["/a_files/8/0_0.jpg", "/b/TileGroup0/0-0-0.jpg", "/thumbnail/full/200,/0/default.jpg"]
    assert list(find_descriptor_urls(ORIGIN + path for path in paths)) == [
        f"{ORIGIN}/a.dzi",
        f"{ORIGIN}/b/ImageProperties.xml",
    ]


JSON_VALUES = st.recursive(
    st.none() | st.integers(-1, 10**12) | st.floats() | st.text(max_size=3),
    lambda values: (
        st.lists(values, max_size=2)
        | st.dictionaries(st.sampled_from(["width", "height", "scaleFactors", "tiles", "maxzoom"]), values)
    ),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(["width", "tiles", "sizes", "sources", "Image"]), JSON_VALUES))
def test_malformed_descriptors_raise_no_error(fields):
    body = json.dumps({"@context": "iiif", "id": "/a", "width": 900, "height": 900} | fields).encode()
    image = parse_descriptor(body, f"{ORIGIN}/a/info.json", [])
    assert image is None or image.tile_count >= 0
    assert infer_urls([f"{ORIGIN}/0/0/0.png"], body)
