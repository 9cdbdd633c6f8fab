"""A page's text goes whatever it looks like. The rows are as Firefox 128 and 157 write them."""

import json
from pathlib import Path

import pytest

from profctl.formats.gecko.document import SCRUBBED
from support.profiles import process, processed_copy, steady, table, thread, written

TIERS = ["Other", "Interpreter", "JIT (ion)", "Wasm (baseline)"]
CATEGORIES = [
    {"name": "Other", "color": "grey", "subcategories": ["Other"]},
    {"name": "JavaScript", "color": "yellow", "subcategories": TIERS},
]
LABEL, INTERPRETER, ION, WASM, NATIVE = (0, 0), (1, 1), (1, 2), (1, 3), (None, None)
PAGE, BROWSER, NO_WINDOW = 7, 2, 0
PAGES = [
    {"innerWindowID": PAGE, "tabID": 1, "url": "https://a.test/"},
    {"innerWindowID": BROWSER, "tabID": 2, "url": "chrome://browser/content/browser.xhtml"},
]
POSES = [
    "secret (chrome://x/a.js:1:1)",
    "a (chrome://secret/a.js:1:1)",
    "secret (self-hosted:1:1)",
    "secret (resource://gre/own.js:1:1)",
    "chrome://secret/a.js",
    "secret (in libxul.so)",
    "a (in libsecret.so)",
    "Secret.secret",
    "Secret::secret",
    "Task secret",
    "about:secret",
    "CPU 7654321",
    "0x7654321",
]
OWN = [
    ("main (in libxul.so)", NATIVE, NO_WINDOW),
    ("observe (resource://gre/own.js:1:1)", INTERPRETER, NO_WINDOW),
    ("onClick (chrome://browser/content/tabs.js:2:2)", ION, BROWSER),
    ("forEach (self-hosted:3:3)", ION, PAGE),
    ("EventDispatcher::Dispatch click", LABEL, PAGE),
]


def tab_thread(name, tid, frames):
    samples = steady(*(([text], 1) for text, _, _ in frames))
    made = thread(name, samples, tid=tid, processType="tab")
    columns = "location relevantForJS innerWindowID implementation line column category subcategory"
    rows = [
        [made["stringTable"].index(text), False, window, None, None, None, *category]
        for text, category, window in frames
    ]
    return made | {"frameTable": table(columns, rows)}


def profile(*threads):
    sources = table("id filename startLine startColumn sourceMapURL", [])
    other = {"pages": PAGES, "sources": sources}
    return written(process(*threads, other=other, categories=CATEGORIES, appBuildID="1"))


def scrubbed(cli, path):
    cli("scrub", path, "-o", "out.json")
    return Path("out.json").read_text()


@pytest.mark.parametrize("convert", [Path, processed_copy], ids=["raw", "processed"])
def test_only_what_firefox_wrote_stays(cli, convert):
    labels = [(f"EventDispatcher::Dispatch {text}", LABEL, NO_WINDOW) for text in POSES]
    path = profile(
        tab_thread("GeckoMain", 1, OWN + labels + [(text, ION, PAGE) for text in POSES]),
        tab_thread("GeckoMain", 2, [(text, WASM, NO_WINDOW) for text in POSES]),
        tab_thread("DOM Worker", 3, [(text, INTERPRETER, NO_WINDOW) for text in POSES]),
    )

    result = scrubbed(cli, convert(path))

    assert "secret" not in result.lower() and "7654321" not in result
    for own in ("main", "observe", "onClick", "content/tabs.js", "forEach", "Dispatch click"):
        assert own in result


def test_firefoxs_function_is_not_split_where_it_also_ran_in_a_page(cli):
    text = "observe (resource://gre/own.js:1:1)"
    path = profile(
        tab_thread("GeckoMain", 1, [(text, ION, PAGE)]),
        tab_thread("GeckoMain", 2, [(text, ION, NO_WINDOW)]),
    )
    threads = json.loads(scrubbed(cli, path))["threads"]
    assert [each["stringTable"] for each in threads] == [[text], [text]]


@pytest.mark.parametrize("text", ["CPU 7654321", "stall:7654321", "StreamTrans #7654321"])
def test_a_pages_mark_or_event_keeps_no_number(cli, text):
    markers = [
        ("UserTiming", 1, 2, 1, {"type": "UserTiming", "name": text}),
        ("DOMEvent", 1, 2, 1, {"type": "DOMEvent", "eventType": text}),
        ("TimeStamp", 1, 2, 1, {"type": "Text", "name": text}),
    ]
    result = json.loads(scrubbed(cli, written(process(thread(markers=markers)))))
    assert "7654321" not in str(result) and result["meta"][SCRUBBED]
