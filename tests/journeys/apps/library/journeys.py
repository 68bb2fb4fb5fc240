"""A server-rendered application: React Router in framework mode, Mantine, Pagefind and IIIF."""

ZOOM_IN = ("click", ".ol-zoom-in")

# fmt: off
JOURNEYS = [
    ("router-link", "desktop", "/", [("click", "a:text('Visit')"), ("expect_text", "Plan a visit")]),
    ("router-two-links", "desktop", "/", [
        ("click", "a:text('Books')"), ("click", "a:text('Bestiary')"), ("expect_text", "about griffins")]),
    ("filter-and-pager", "desktop", "/books", [
        ("click", "label:has-text('Latin')"), ("expect_text", "Latin books, page 1"),
        ("click", "button:text-is('2')"), ("expect_text", "Latin books, page 2")]),
    ("custom-select", "desktop", "/books/fables", [
        ("click", ".mantine-Select-input"), ("click", "role=option[name='1612']"),
        ("expect_text", "Note on edition fables-1612")]),
    ("closing-menu", "desktop", "/books/chronicle", [
        ("click", "button:has-text('Cite')"), ("click", "role=menuitem[name='Harvard']"),
        ("expect_text", "Note on citation chronicle-Harvard")]),
    ("native-select", "desktop", "/events", [
        ("select", "select", "May"), ("expect_text", "Note on events May")]),
    ("checkbox", "desktop", "/events", [
        ("click", "text=Include past events"), ("expect_text", "Note on archive shown")]),
    ("get-form", "desktop", "/visit", [
        ("select", "select", "Friday"), ("click", "text=Music room"), ("click", "text=Show desks"),
        ("expect_text", "The music room has free desks on Friday")]),
    ("hover-card", "desktop", "/", [
        ("hover", "text=Pemberton"), ("expect_text", "Note on founder Pemberton")]),
    ("age-gate", "desktop", "/restricted", [
        ("click", "text=I am 18 or older"), ("expect_text", "Note on collection anatomy")]),
    ("search", "desktop", "/search", [
        ("type", "main input", "shipwrecks"), ("click", "a:text('Elegies')"),
        ("expect_text", "about shipwrecks")]),
    ("iiif-zoom", "desktop", "/manuscript", [
        ZOOM_IN, ZOOM_IN, ZOOM_IN, ("expect_loaded", ",512,512/"), ("expect_loaded", "/iiif/")]),
    ("phone-drawer", "phone", "/", [
        ("click", "[aria-label='Open navigation']"), ("expect_text", "closes at five"),
        ("click", "a:text('Books')"), ("expect_text", "All books, page 1")]),
    ("dark-crest", "dark", "/", [("expect_text", "Founded by"), ("expect_images",)]),
]
