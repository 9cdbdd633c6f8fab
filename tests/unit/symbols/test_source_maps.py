"""Source maps, on a bundle that esbuild made of SOURCE with `--minify --sourcemap`."""

import base64
import contextlib
import http.server
import json
import threading
from pathlib import Path

import pytest

from profctl.formats import files
from profctl.profile.scripts import minified, package_of
from profctl.profile.stacks import Function
from profctl.remarks import Remarks
from profctl.symbols.source_maps import finding
from profctl.symbols.source_maps.source_names import name_at
from profctl.transform.script_naming import Reach, name_scripts
from support.profiles import (
    loaded,
    process,
    processed_copy,
    profiler_cli,
    steady,
    table,
    thread,
    written,
)

SOURCE = """\
export function sumPrices(prices) {
  let total = 0;
  for (const price of prices) total += price;
  return total;
}
export class Cart {
  checkOut(prices) {
    const label = "😀😀😀 €";
    return label + sumPrices(prices.map((price) => price * 2));
  }
}
export const applyCoupon = (amount, coupon) => amount - coupon.amount - coupon.extra * amount;
"""
CODE = (
    "function a(e){let t=0;for(const r of e)t+=r;return t}"
    'class c{checkOut(t){return"😀😀😀 €"+a(t.map(o=>o*2))}}'
    "const l=(e,t)=>e-t.amount-t.extra*e;export{c as Cart,l as applyCoupon,a as sumPrices};\n"
)
MAP = {
    "version": 3,
    "sources": ["../src/cart.js"],
    "sourcesContent": [SOURCE],
    "names": ["sumPrices", "prices", "total", "price", "Cart", "applyCoupon", "amount", "coupon"],
    "mappings": "AAAO,SAASA,EAAUC,EAAQ,CAChC,IAAIC,EAAQ,EACZ,UAAWC,KAASF,EAAQC,GAASC,EACrC,OAAOD,"
    "CACT,CACO,MAAME,CAAK,CAChB,SAASH,EAAQ,CAEf,MADc,WACCD,EAAUC,EAAO,IAAKE,GAAUA,EAAQ,CAAC,CAAC,"
    "CAC3D,CACF,CACO,MAAME,EAAc,CAACC,EAAQC,IAAWD,EAASC,EAAO,OAASA,EAAO,MAAQD",
}
FRAME_COLUMNS = (
    "location relevantForJS innerWindowID implementation line column category subcategory"
)
REMOTE = "https://shop.test/dist/app.js"
# Firefox's name for each function, and the text at which it says that the function starts.
STARTS = {"a": "(e){let", "checkOut": "(t){return", "checkOut/<": "o=>", "l": "(e,t)=>"}
NAMED = {"sumPrices": 1, "Cart.checkOut": 7, "map callback": 9, "applyCoupon": 12}


def column(text):
    return 1 + len(CODE[: CODE.index(text)].encode("utf-16-le")) // 2


def recorded(url=REMOTE, map_url="app.js.map"):
    """Each function runs for 10 ms. `a` is at its loop."""
    frames = [f"{name} ({url}:1:{column(text)})[0]" for name, text in STARTS.items()]
    main = thread(samples=steady(*(([frame], 10) for frame in frames)))
    rows = [
        [row[0], False, 0, None, 1, column("t+=r"), None, None]
        for row in main["frameTable"]["data"]
    ]
    sources = table("id filename startLine startColumn sourceMapURL", [["1", url, 1, 1, map_url]])
    main["frameTable"] = table(FRAME_COLUMNS, rows)
    return process(main, other={"sources": sources})


def build(code=CODE, map_text=None, comment="app.js.map", folder="site/dist"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    ending = f"//# sourceMappingURL={comment}\n" if comment else ""
    Path(folder, "app.js").write_text(code + ending, "utf-8")
    Path(folder, "app.js.map").write_text(map_text or json.dumps(MAP), "utf-8")


def reported(cli, path, *flags):
    result = cli("report", path, "--json", *flags).json
    lines = {each["name"]: int(each["origin"].split(":")[-2]) for each in result["functions"]}
    return lines, result


def named_on_saving(document, reach=Reach.THIS_MACHINE):
    profile, remarks = loaded(document), Remarks()
    name_scripts(profile, (), reach, remarks)
    return {frame.function.name for frame in profile.threads[0].stacks.frames}, remarks.warnings


@contextlib.contextmanager
def server():
    """Serves the working folder, and /moved/PATH as a redirect to PATH."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if not self.path.startswith("/moved/"):
                return super().do_GET()
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved/"))
            return self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{running.server_port}", asked
        finally:
            running.shutdown()


INLINE = "data:application/json;base64," + base64.b64encode(json.dumps(MAP).encode()).decode()


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"comment": None},
        {"comment": "https://maps.test/private/app.js.map?v=2"},
        {"comment": INLINE, "map_text": "unused"},
        {"map_text": "\ufeff" + json.dumps(MAP, indent=2).replace("\n", "\r\n")},
        {"code": "\ufeff" + CODE},
    ],
    ids=["linked", "hidden", "elsewhere", "inline", "map from Windows", "script with a BOM"],
)
def test_a_build_folder_gives_names_files_and_lines(cli, variant):
    build(**variant)
    lines, result = reported(cli, written(recorded()), "--symbol-dir", "site")
    assert (lines, result["warnings"]) == (NAMED, [])
    [hot] = [each for each in result["functions"] if each["name"] == "sumPrices"]
    assert (hot["file"].rpartition("/src/")[2], hot["line"]) == ("cart.js", 3)


def test_names_stay_in_the_file_beside_the_generated_position(cli):
    build()
    path = written(recorded())
    for count in (len(NAMED), 0):
        result = cli("symbolicate", path, "--offline", "--symbol-dir", "site", "--json").json
        assert result["mapped_functions"] == count
    assert reported(cli, path)[0] == NAMED
    frame = files.load(path, Remarks()).threads[0].stacks.frames[0]
    assert (frame.function.name, frame.line) == ("sumPrices", 3)
    assert frame.generated == (Function("a", "js", f"{REMOTE}:1:11"), 1, column("t+=r"))
    cli("report", path, "--budget", "sumPrices<=5ms", expect=1)
    cli("export", path, "--format", "collapsed", "-o", "stacks.txt")
    assert "sumPrices (https://shop.test/src/cart.js:1:17)" in Path("stacks.txt").read_text()


def test_names_stay_in_a_processed_profile(cli):
    build()
    path = processed_copy(written(recorded()))
    cli("symbolicate", path, "--offline", "--symbol-dir", "site")
    assert reported(cli, path)[0] == NAMED
    with profiler_cli(path) as query:
        listed = query("thread", "functions", "--include-idle")["functions"]
    assert {each["name"] for each in listed} == {*NAMED}


@pytest.mark.parametrize("source", ["My App (copy)/a -> b.js", "http://[", "C:\\shop\\größe.js"])
def test_any_path_of_a_source_survives_saving(cli, source):
    build(map_text=json.dumps(MAP | {"sources": [source]}))
    cli("symbolicate", written(recorded()), "--offline", "--symbol-dir", "site")
    assert reported(cli, "profile.json")[0] == NAMED


@pytest.mark.parametrize(
    ("variant", "reason"),
    [
        ({"code": CODE.replace("function a", "function b")}, "script is from another build"),
        ({"code": "let z;" + CODE}, "script is from another build"),
        ({"code": CODE[:40]}, "script is from another build"),
        ({"map_text": json.dumps(MAP | {"mappings": "GAAO" + MAP["mappings"][4:]})}, "map is from"),
        ({"map_text": json.dumps(MAP)[:-30]}, "damaged"),
        ({"map_text": "<!doctype html>"}, "damaged"),
        ({"map_text": "{}"}, "empty"),
        ({"map_text": json.dumps(MAP) + " " * 10_000}, "above the limit"),
    ],
)
def test_a_map_that_does_not_fit_is_named_and_skipped(cli, monkeypatch, variant, reason):
    monkeypatch.setattr(finding, "LARGEST_MAP", 10_000)
    build(**variant)
    lines, result = reported(cli, written(recorded()), "--symbol-dir", "site")
    [warning] = result["warnings"]
    assert reason in warning
    assert str(Path("site/dist/app.js")) in warning
    assert lines.keys() == STARTS.keys()


def test_a_map_without_columns_gives_lines_and_leaves_the_names(cli):
    build(map_text=json.dumps(MAP | {"mappings": "AAKA"}))
    lines, _ = reported(cli, written(recorded()), "--symbol-dir", "site")
    assert lines == dict.fromkeys(STARTS, 6)


def test_the_recorded_build_is_found_among_others(cli):
    build(CODE.replace("function a", "function b"), folder="site/dist")
    build(folder="site/older")
    lines, result = reported(cli, written(recorded()), "--symbol-dir", "site")
    assert (lines, result["warnings"]) == (NAMED, [])


def test_saving_reads_files_and_loopback_but_a_report_asks_nobody(cli):
    build()
    assert named_on_saving(recorded(Path("site/dist/app.js").resolve().as_uri())) == ({*NAMED}, [])
    with server() as (url, asked):
        document = recorded(f"{url}/site/dist/app.js")
        assert reported(cli, written(document))[0].keys() == STARTS.keys()
        assert named_on_saving(recorded(f"{url}/site/dist/app.js", "")) == ({*STARTS}, [])
        assert asked == []
        assert named_on_saving(document) == ({*NAMED}, [])
    _, [warning] = named_on_saving(document)
    assert "does not answer" in warning


def test_other_hosts_are_asked_only_on_request(monkeypatch):
    """The test's own server stands in for the other host, as the proxy for all of them."""
    build()
    with server() as (url, asked):
        monkeypatch.setenv("http_proxy", url)
        remote, local = "http://shop.test/app.js", f"{url}/site/dist/app.js"
        assert named_on_saving(recorded(remote)) == ({*STARTS}, [])
        for map_url in (f"{remote}.map", f"/moved/{remote}.map"):
            _, [warning] = named_on_saving(recorded(local, map_url))
            assert "only --symbolicate asks" in warning
        assert not any(path.startswith("http:") for path in asked)
        named_on_saving(recorded(remote), Reach.ANY_HOST)
        assert asked[-1] == remote


@pytest.mark.parametrize("command", ["symbolicate", "report"])
def test_no_url_in_a_saved_profile_is_asked_for(cli, command):
    build()
    with server() as (url, asked):
        cli(command, written(recorded(f"{url}/site/dist/app.js")))
    assert asked == []


def test_a_served_script_cannot_name_a_file():
    build()
    with server() as (url, _):
        file = Path("site/dist/app.js.map").resolve().as_uri()
        names, [warning] = named_on_saving(recorded(f"{url}/site/dist/app.js", file))
    assert names == {*STARTS}
    assert "may not lead to" in warning


def test_a_scrubbed_profile_gets_no_names_back(cli):
    build()
    cli("scrub", written(recorded()), "--keep", "shop.test", "-o", "scrubbed.json")
    assert "sumPrices" not in reported(cli, "scrubbed.json", "--symbol-dir", "site")[0]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("export default async |function load(id) {", "load"),
        ("|export function* rows() {", "rows"),
        ("function |größe(a) {", "größe"),
        ("function save|(a) {", "save"),
        ("const save = |async (a) => {", "save"),
        ("const save = async (|a) => {", "save"),
        ("const save: Handler = |function (a) {", "save"),
        ("const save = useCallback(|() => {", "save"),
        ("  onDone: |function () {", "onDone"),
        ("<button |onClick={() => save()}>", "onClick"),
        ("<button onClick={|() => save()}>", "onClick"),
        ("  static async |fetchAll<T>(ids: T[]) {", "fetchAll"),
        ("  const rows = items.map((|item) => item.id);", "map callback"),
        ('addEventListener("load", |function () {', "addEventListener callback"),
        ("  return |(a) => a;", "(anonymous)"),
    ],
)
def test_a_name_is_read_from_the_source(line, name):
    assert name_at(*line.split("|"), None) == name


def test_a_short_name_is_minified_only_in_a_minified_script():
    def js(name, place):
        return Function(name, "js", f"https://shop.test/{place}")

    renamed = {js("YA", "app.js:1:9"), js("YA/<", "app.js:9:875"), js("t.run", "app.js:2:30")}
    kept = {js("checkOut", "app.js:1:900"), js("add", "src/cart.js:3:17")}
    assert minified(renamed | kept) == renamed


@pytest.mark.parametrize(
    ("origin", "package"),
    [
        ("webpack://shop/./node_modules/@tanstack/table/index.js:1:1", "@tanstack/table"),
        ("http://localhost/node_modules/.pnpm/react@19/node_modules/react/a.js:1:1", "react"),
        ("http://localhost:5173/node_modules/.vite/deps/react-dom.js?v=1:1:1", "react-dom"),
        ("http://localhost/src/cart.js:1:1", None),
    ],
)
def test_a_package_is_known_by_its_path(origin, package):
    assert package_of(Function("f", "js", origin)) == package


def test_an_anonymous_function_is_mapped_and_a_top_level_is_not(cli):
    wrapper = f"{REMOTE}:2:2"  # the bundler's own, so the map has no entry for it
    frames = [f"{REMOTE}:1:1", wrapper, f"{REMOTE}:1:{column('(e,t)=>')}"]
    build(CODE + "(()=>{})();\n")
    path = written(process(thread(samples=steady(*(([frame], 10) for frame in frames)))))
    lines, _ = reported(cli, path)
    assert lines.keys() == {"(top level)", "(anonymous)"}
    cli("symbolicate", path, "--offline", "--symbol-dir", "site")
    _, result = reported(cli, path, "--budget", "function:applyCoupon<=1s")
    assert {(each["name"], each["origin"]) for each in result["functions"]} == {
        ("(top level)", frames[0]),
        ("(top level)", wrapper),
        ("applyCoupon", "https://shop.test/src/cart.js:12:28"),
    }


def test_a_top_level_inside_a_page_starts_where_its_script_does():
    page = "https://shop.test/"
    main = thread(samples=steady(([f"{page}:7:9[0]", f"{page}:8:21[0]"], 10)))
    sources = table("id filename startLine startColumn sourceMapURL", [["1", page, 7, 9]])
    frames = loaded(process(main, other={"sources": sources})).threads[0].stacks.frames
    assert {f.function.origin: f.function.name for f in frames if f.function.kind == "js"} == {
        f"{page}:7:9": "(top level)",
        f"{page}:8:21": "(anonymous)",
    }
