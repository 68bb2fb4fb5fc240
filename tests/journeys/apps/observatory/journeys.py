"""A single-page application: Vue Router, Element Plus and OpenLayers."""

OPEN_SELECT = ("click", ".el-select")

# fmt: off
JOURNEYS = [
    ("router-link", "desktop", "/", [
        ("click", "a:text('Stations')"), ("click", "a:text('Birch station')"),
        ("expect_text", "Birch station opened")]),
    ("lazy-tab", "desktop", "/stations/heath", [
        ("click", "role=tab[name='Maintenance']"), ("expect_text", "Heath station was serviced")]),
    ("custom-select", "desktop", "/readings", [
        OPEN_SELECT, ("click", "role=option[name='humidity']"), ("expect_text", "Mean humidity by day")]),
    ("radio", "desktop", "/readings", [
        ("click", "label:has-text('month')"), ("expect_text", "Mean temperature by month")]),
    ("select-and-radio", "desktop", "/readings", [
        OPEN_SELECT, ("click", "role=option[name='rainfall']"), ("click", "label:has-text('week')"),
        ("expect_text", "Mean rainfall by week")]),
    ("filter-and-pager", "desktop", "/stations", [
        OPEN_SELECT, ("click", "role=option[name='Coast']"), ("click", ".el-pager li:text('2')"),
        ("expect_text", "Terrain coast, page 2")]),
    ("closing-menu", "desktop", "/reports", [
        ("hover", "button:has-text('Season')"), ("click", "role=menuitem[name='autumn']"),
        ("expect_text", "The autumn was wetter")]),
    ("tree", "desktop", "/instruments", [
        ("click", "text=Precipitation"), ("click", "text=Disdrometers"), ("expect_text", "Laser optical")]),
    ("hover-card", "desktop", "/", [("hover", "text=squall"), ("expect_text", "Definition of squall")]),
    ("map-zoom-in", "desktop", "/map", [("click", ".ol-zoom-in"), ("expect_loaded", "/tiles/9/")]),
    ("map-pan-and-zoom-out", "desktop", "/map", [
        ("drag", "#map", 400), ("click", ".ol-zoom-out"),
        ("expect_loaded", "/tiles/8/"), ("expect_loaded", "/tiles/7/")]),
    ("phone-drawer", "phone", "/", [
        ("expect_loaded", "day-narrow"), ("click", "[aria-label='Open navigation']"),
        ("expect_text", "Gale warning"), ("click", "a:text('Readings')"),
        ("expect_text", "Mean temperature by day")]),
    ("dark-banner", "dark", "/", [("expect_text", "Eight stations"), ("expect_images",)]),
]
