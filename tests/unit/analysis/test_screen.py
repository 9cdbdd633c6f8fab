"""The default report is one screen, and loses nothing that matters."""

import json
import re
import shlex

from profctl.render.terminal.layout import Command, Layout
from profctl.render.terminal.parts import Importance, Invocation, Part, fitted, in_order
from support import recordings
from support.profiles import process, script, steady, thread

XUL = {"name": "libxul.so", "start": 0x1000, "end": 0x2000, "offset": 0}
SERVER = script("onPacket", "resource://devtools/server/devtools-server-connection.js")


def part(name, importance, ms=0, lines_in_a_row=1):
    def write(rows):
        return [name, *["row"] * (rows * lines_in_a_row)]

    return Part(name, importance, write, ms)


def test_parts_come_by_importance_and_a_long_one_pushes_out_no_finding():
    parts = in_order(
        [
            part("threads", Importance.OVERVIEW),
            part("small", Importance.FINDING, 60),
            part("long", Importance.FINDING, 900, lines_in_a_row=5),
            part("asked", Importance.ASKED),
            part("markers", Importance.BACKGROUND),
            Part("empty", Importance.ASKED, lambda rows: ["only a heading"]),
        ]
    )
    shown = fitted(parts, 20, Layout(80, unicode=True))
    assert [each.name for each in shown] == ["asked", "long", "small", "threads"]
    assert sum(1 + len(lines) for lines in shown.values()) == 20


def test_a_long_command_goes_on_in_the_next_line_and_can_still_be_pasted():
    layout = Layout(80, unicode=True)
    flags = {"--threads": ["tid:4194303"], "--during": ["it's --not a flag"]}
    command = Invocation("slow.json.gz", flags).more(layout, "report", {"--between": ["1s", "20s"]})
    command = Command(f"{command} --tree --waits")
    lines = list(layout.continued([command]))
    assert (len(lines), layout.height([command])) == (2, 2)
    assert max(map(len, lines)) <= 80
    assert shlex.split("\n".join(lines).replace("\\\n", "")) == shlex.split(command)


def test_of_many_caveats_two_about_missing_data_lead_and_the_rest_are_one_flag_away(cli):
    noted = {"incomplete": ["It timed out."], "missingProcesses": [4], "samplerWrapped": True}
    noted["notHonoured"] = ["--interval 5ms"]
    document = process(thread(samples=steady(("0x1234", 5))), libs=[XUL], profctl=noted)
    lines = cli("report", document).splitlines()
    assert [line.startswith("! ") for line in lines[:2]] == [True, True]
    assert sum(line.startswith("! ") for line in lines) == 2
    assert lines[-2].startswith("Not shown: 3 caveats (1 about missing data)")
    command, _, *flags = lines[-1].removeprefix("More: profctl ").split()
    assert len(re.findall("^! ", cli(command, document, *flags), re.MULTILINE)) == 5
    assert len(cli("report", document, "--json")["caveats"]) == 5
    assert "cannot be checked" in cli("report", document, "--budget", "stall<=1s", expect=1)


def test_a_caveat_about_a_part_that_is_not_shown_is_only_counted(cli):
    working = [("f", 20, 0.3), ("Sleep", 2, 0)] * 80  # on a busy machine, but with no stall
    document = process(thread(samples=steady(*working)))
    assert "busy_machine" in str(cli("report", document, "--json")["caveats"])
    assert "machine was busy" not in cli("report", document)
    assert "Not shown: 1 caveat" in cli("report", document)
    assert "machine was busy" in cli("report", document, "--waits")


def test_the_text_ranks_by_cpu_time_and_the_json_keeps_both(cli):
    document = process(thread(samples=steady(("starved", 40, 0.25), ("busy", 30))))
    rows = cli("report", document).partition("Hottest by self CPU")[2].splitlines()[1:3]
    assert [(row.split()[0], row.split()[6]) for row in rows] == [("30", "busy"), ("10", "starved")]
    first = cli("report", document, "--json")["functions"][0]
    assert (first["name"], first["self_ms"], first["self_cpu_ms"]) == ("starved", 40, 10)


def test_profctls_own_devtools_calls_are_no_finding_but_a_persons_script_is(cli):
    typed = f"{SERVER};{script('spin', 'debugger eval code')}"
    samples = steady((SERVER, 90), ("Sleep", 10, 0), (typed, 60), ("Sleep", 10, 0))

    def recorded_with(backend):
        tasks = [("LongTask", 0, 90, 1), ("LongTask", 100, 160, 1)]
        return process(thread(samples=samples, markers=tasks), profctl={"backends": [backend]})

    def stalls(backend):
        return [s["function"] for s in cli("report", recorded_with(backend), "--json")["stalls"]]

    assert (stalls("devtools"), stalls("signal")) == (["spin"], ["onPacket", "spin"])
    hottest = cli("report", recorded_with("devtools")).partition("Hottest by self")[2]
    assert "onPacket" not in hottest.partition("\n\n")[0]


def test_the_page_says_what_a_thread_waited_on_as_the_report_does(cli):
    document = json.loads(recordings.stored("timed-perf-lock").replay().read_text())
    threads = cli("report", document, "--json")["threads"]
    waits = [wait for each in threads for wait in each["waits"] if wait["state"] == "blocked"]
    longest = max(waits, key=lambda wait: wait["ms"])
    page = cli("export", document, "--format", "html")
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    [rows] = [each["rows"] for each in data["findings"]["parts"] if "blocked" in each["title"]]
    assert rows[0]["text"] == longest["object"]
    assert longest["object"] in cli("report", document).partition("Blocked in")[2]
    assert f"(waits for {longest['object']})" in json.dumps(data["threads"])


def test_a_findings_second_row_comes_before_the_hints_of_lesser_findings():
    def finding(name, ms):
        def write(rows):
            return [name, *["row"] * min(rows, 2), Command(f"More: {name}")]

        return Part(name, Importance.FINDING, write, ms)

    parts, layout = [finding("worst", 900), finding("lesser", 60)], Layout(80, unicode=True)
    worst = ["worst", "row", "row", "More: worst"]
    assert [*fitted(parts, 9, layout).values()] == [worst, ["lesser", "row", "row"]]
    assert fitted(parts, 10, layout)[parts[1]][-1] == "More: lesser"
