import base64
import json
from pathlib import Path
from urllib.parse import quote

import pytest

from profctl.transform.scrub import check
from profctl.transform.scrub.pseudonyms import Pseudonyms
from profctl.transform.scrub.texts import TextScrubber
from support import processed
from support.profiles import process, script, steady, thread, written

LIB = {"start": 0x1000, "end": 0x2000, "offset": 0, "name": "libapp.so", "debugName": "libapp.so"}
LIB |= {"breakpadId": "A" * 33, "codeId": "ab" * 20, "path": "/home/secretuser/libapp.so"}


def scrubbed(cli, document, *flags):
    cli("scrub", written(document), "-o", "out.json", "--force", *flags)
    return Path("out.json").read_text()


def with_markers(*payloads, name="Event", **more):
    markers = [(name, 1, 2, 1, each) for each in payloads]
    return process(thread(samples=steady(("main (in libapp.so)", 3)), markers=markers), **more)


@pytest.mark.parametrize(
    "url",
    [
        *(
            "https://secret.example/a",
            "https://name:secret@a.example:81/",
            "wss://a.example/secret",
        ),
        *("https://a.example/(a) secret", "data:,secret", "blob:https://secret.example/1"),
        *("about:reader?url=secret", "about:secret1", "file:///secret", "secret:x", "secret://x/"),
        *(
            "https+++secret.example",
            "view-source:https://secret.example",
            "mailto:secret@a.example",
        ),
        *("moz-extension://secret/a.js", "C:\\secret\\a", "chrome://browser/a?secret", "/secret"),
    ],
)
def test_a_url_of_any_scheme_is_gone_from_each_place(cli, url):
    frames = [script("secret", url), f"Reflow {url}", f"{url}[3]", f"Foo::Bar {url}", url]
    markers = [(f"Load 1: {url}", 1, 2, 1, {"type": "Network", "URI": url}), (url, 1, 2, 1)]
    fields = {"eTLD+1": url, "processName": url}
    main = thread(url, [(frames, 1, 1)], markers, **fields)
    document = process(main, other={"pages": [{"innerWindowID": 1, "url": url, "favicon": url}]})

    assert "secret" not in scrubbed(cli, document)


def test_what_is_not_known_loses_its_text(cli):
    payload = {"type": "New", "text": "secret", "size": 7, "list": ["secret"], "map": {"secret": 1}}
    document = with_markers(payload | {"https://secret.example": 1}, name="secret", added="secret")
    document["added"] = document["threads"][0]["added"] = "secret"
    document["threads"][0]["stringTable"].append("secret, and nothing refers to it")
    document["threads"][0]["samples"]["data"][0].append("secret")
    document["meta"]["profctl"] = {"incomplete": ["secret"], "settings": {"threads": ["secret"]}}

    result = scrubbed(cli, document)

    assert "secret" not in result
    [main] = json.loads(result)["threads"]
    assert main["markers"]["data"][0][5].keys() == {"type", "text", "size"}
    assert main["markers"]["data"][0][5]["size"] == 7
    assert sorted(main["stringTable"]) == ["main (in libapp.so)", "marker1"]


def test_a_string_that_serves_two_places_stays_only_where_it_may(cli):
    name = "main (in libapp.so)"
    [main] = json.loads(scrubbed(cli, with_markers(None, name=name)))["threads"]
    strings = main["stringTable"]
    assert strings[main["frameTable"]["data"][0][0]] == name
    assert strings[main["markers"]["data"][0][0]] == "marker1"


def test_pseudonyms_are_stable_and_keep_a_subdomain_below_its_site():
    urls = ["https://www.a.test/x.js?1", "https://a.test", "https://www.a.test/x.js?2"]
    pseudonyms = Pseudonyms([])
    assert list(map(pseudonyms.url, [*urls, urls[0]])) == [
        "https://sub1.site1.invalid/path1.js",
        "https://site1.invalid",
        "https://sub1.site1.invalid/path2.js",
        "https://sub1.site1.invalid/path1.js",
    ]


def test_a_library_keeps_its_ids_and_only_a_systems_path(cli):
    libc = LIB | {"start": 0x3000, "end": 0x4000, "path": "/usr/lib/libc.so.6"}
    libs = json.loads(scrubbed(cli, with_markers(libs=[LIB, libc])))["libs"]
    assert libs == [LIB | {"path": "libapp.so"}, libc]


@pytest.mark.parametrize(
    "given", ["a.test", "https://A.test:8000/page", "*.a.test", "b.test, a.test"]
)
def test_keep_leaves_a_site_and_those_below_it(cli, given):
    frames = [
        script("ours", "https://www.a.test/app.js?secret"),
        script("secret", "https://xa.test/"),
    ]
    result = scrubbed(cli, process(thread(samples=[(frames, 1, 1)])), "--keep", given)
    assert "ours (https://www.a.test/app.js?text1:1:1)" in result
    assert "secret" not in result and "xa.test" not in result


@pytest.mark.parametrize("name", ["libsecretuser.so", "lib.so"])
def test_nothing_is_written_if_a_met_name_is_left(cli, name):
    name = name.replace("libsecretuser", "secretuser-plugin").replace(
        "lib.so", "private.example.so"
    )
    document = with_markers({"URI": "https://private.example/"}, libs=[LIB | {"name": name}])
    said = cli("scrub", written(document), "-o", "out.json", expect=1).stderr
    left = name.partition("-")[0].removesuffix(".so")
    assert f"would still hold {left}," in said
    assert not Path("out.json").exists()
    assert name in scrubbed(cli, document, "--keep", left)


@pytest.mark.parametrize(
    "text",
    [
        *("https+++my-bank.example", "MY-BANK.EXAMPLE", quote(quote("://my-bank.example"))),
        *("my-bank%2Eexample", "elpmaxe.knab-ym.", "a\nmy-bank.example", "bücher.example"),
        *(base64.b64encode(b"x" * n + b"my-bank.example/").decode() for n in range(3)),
        *("C:\\Users\\root\\a", "%2Fhome%2Froot"),
    ],
)
def test_the_check_knows_encoded_forms_wherever_the_text_is_cut(text):
    met = Pseudonyms([])
    met.hosts, met.users = {"my-bank.example", "xn--bcher-kva.example"}, {"root"}
    data = json.dumps({"a": ['quoted " and \\', "(root)", text]}, ensure_ascii=False).encode()
    for cut in range(len(data)):
        assert len(check.left_over([data[:cut], data[cut:]], met)) == 1
    assert check.left_over([b'["(root)", "my-bank.examples"]'], met) == []


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("version", processed.STEPS)
def test_each_processed_version_gives_the_same_times(cli, version, packed):
    document = processed.document(version, processed.LIBRARY | {"path": "/home/secret/libdemo.so"})
    document["threads"][0]["added"] = "secret"
    Path("in").write_bytes(processed.jslb(document) if packed else json.dumps(document).encode())

    cli("scrub", "in", "-o", "out.json")

    assert not any(map(Path("out.json").read_text().count, ("secret", "draw", "app.js", "é")))
    [main] = cli("report", "out.json", "--json").json["threads"]
    found = {each["name"]: (each["self_ms"], each["total_ms"]) for each in main["functions"]}
    with_self_time = {name: times for name, times in processed.FUNCTIONS.items() if times[0]}
    with_self_time["function1"] = with_self_time.pop("draw")
    assert found == with_self_time


def test_a_scrubbed_file_can_be_scrubbed_again(cli):
    once = scrubbed(
        cli, with_markers({"URI": "https://www.a.test/"}, {"a": "moz-extension://abc/"})
    )
    assert json.loads(scrubbed(cli, json.loads(once))) == json.loads(once)


def test_bad_input_changes_nothing(cli):
    path = written(with_markers())
    before = path.read_bytes()
    Path("link.json").symlink_to(path)
    Path("trace").write_bytes(processed.simpleperf(processed.TRACE))
    broken = with_markers()
    broken["threads"][0]["frameTable"]["data"][0][0] = 99
    for words, cause in [
        ((path, "-o", "link.json", "--force"), "is the profile that is read"),
        ((path, "-o", "out.json", "--keep", "a b"), "is not a host"),
        (("trace", "-o", "out.json"), "cannot be scrubbed"),
        ((written(broken, "broken.json"), "-o", "out.json"), "damaged"),
    ]:
        assert cause in cli("scrub", *words, expect=2).stderr
    assert path.read_bytes() == before and not Path("out.json").exists()


def test_what_other_tools_declare_loses_its_private_text(cli):
    odd = {"type": "/srv/secret report.pdf", "the secret key": 1}
    document = with_markers(odd, product="ssh secret", categories=[{"name": "/srv/secret"}])
    fields = [{"label": "Place", "value": "secret"}]
    document["meta"]["markerSchema"] = [{"name": "A", "chartLabel": "a://secret", "data": fields}]
    assert "secret" not in scrubbed(cli, document)
    assert (
        TextScrubber([]).native("{lambda at /home/secret name/src/a.cc:1}") == "{lambda at a.cc:1}"
    )


def test_a_sites_home_page_names_no_user(cli):
    pages = [{"innerWindowID": 1, "url": "https://a.example/home/timeline"}]
    samples = steady(("Timeline::tick (in libapp.so)", 3))
    assert "Timeline::tick" in scrubbed(
        cli, process(thread(samples=samples), other={"pages": pages})
    )


def test_profctls_own_explanations_stay(cli):
    texts = ("stall:500ms", "was killed by SIGSEGV")
    document = with_markers(*({"type": "Text", "name": each} for each in texts), name="Trigger")
    document["meta"]["profctl"] = {"incomplete": ["Firefox's own part is missing. See /secret."]}
    result = scrubbed(cli, document)
    assert all(f'"{each}"' in result for each in (*texts, "Firefox's own part is missing."))


@pytest.mark.parametrize(
    "command",
    [*(f"export --format={each}" for each in ("html", "collapsed")), "symbolicate --offline"],
)
def test_commands_that_copy_a_profile_scrub_it_too(cli, command):
    frames = [script("secretly", "https://secret.example/a.js"), "paint (in libxul.so)"]
    path = written(process(thread(samples=[(frames, 1, 1), (frames, 2, 1)])), "secret.json")
    cli(*command.split(), path, "--scrub", "-o", "out")
    saved = Path("out").read_text()
    assert "secret" not in saved and "paint" in saved
    cli(*command.split(), path, "--scrub", "-o", path, "--force", expect=2)
