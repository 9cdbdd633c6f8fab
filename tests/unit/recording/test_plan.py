from dataclasses import replace

import pytest

from profctl.errors import ProfctlError
from profctl.recording.facts import Facts
from profctl.recording.plan import make_plan
from profctl.remarks import Remarks
from profctl.sampler.control import Access
from profctl.settings.catalogue import catalogue_build
from profctl.settings.layers import flag_layer
from profctl.settings.platforms import Platform
from profctl.settings.resolve import resolve

NO = ProfctlError("Not here.", "Do this.")
ALLOWED = [Access("perf", True), Access("ptrace", True), Access("procfs", True)]
ONLY_PROCFS = [Access("perf", False, "Denied.", "Allow it."), Access("procfs", True)]


def plan(devtools=None, signal=None, engines=ALLOWED, gecko=True, version="153", **flags):
    build = catalogue_build(Platform("linux", "x86_64"), version)
    obstacles = {"devtools": devtools, "signal": signal} if gecko else {}
    resolved = resolve(flag_layer(flags), build, Remarks(), gecko)
    return make_plan(resolved, Facts("it", build, gecko, obstacles, engines))


def test_the_best_reachable_backend_is_taken():
    assert plan().backends == ["devtools", "sampler"]
    assert plan(backend="signal").backends == ["signal", "sampler"]
    assert plan(sampler="off").backends == ["devtools"]
    fallen = plan(devtools=NO)
    assert (fallen.firefox, fallen.notes, fallen.not_honoured) == ("signal", [], [])
    assert plan(devtools=NO, interval="5ms").notes == ["Using signals. Not here. Do this."]
    alone = plan(devtools=NO, signal=NO)
    assert alone.backends == ["sampler"]
    assert "alone" in alone.not_honoured[0]


def test_a_signal_honours_the_defaults_and_a_thread_filter():
    assert plan(devtools=NO, threads="glean", features="+unregisteredthreads").not_honoured == []


def test_every_setting_that_a_signal_cannot_carry_is_named():
    result = plan(devtools=NO, features="js,screenshots", interval="2", buffer="1GiB")
    text = " ".join(result.not_honoured)
    assert all(word in text for word in ("screenshots", "stackwalk", "2 ms", "1 GiB"))
    with pytest.raises(ProfctlError, match="--strict"):
        result.announce(Remarks(), strict=True)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"features": "+fileio"}, "records nothing"),
        ({"buffer": "1MiB"}, "128 MiB"),
        ({"preset": "networking-with-logs"}, "only at launch"),
        ({"sampler": "off", "threads": "glean", "version": "91"}, "no track to glean"),
        ({"engines": ONLY_PROCFS, "threads": "glean"}, "no stacks"),
        ({"engines": [Access("perf", True, caveat="No waits.")], "threads": "glean"}, "No waits."),
        ({"gecko": False, "features": "js"}, "cannot record js"),
    ],
)
def test_nothing_is_claimed_that_is_not_honoured(arguments, expected):
    assert expected in " ".join(plan(**arguments).not_honoured)


@pytest.mark.parametrize(
    ("sampler", "flags"), [("auto", "--sudo"), ("ptrace", "--sampler perf --sudo")]
)
def test_a_note_says_which_flags_would_give_the_missing_stacks(sampler, flags):
    engines = [Access(engine, True, lacks="Some are missing.") for engine in ("perf", "ptrace")]
    privileged = plan(engines=engines, threads="glean", sampler=sampler)
    assert privileged.notes == ["Some are missing."]
    ordinary = make_plan(privileged.resolved, replace(privileged.facts, suggest_sudo=True))
    assert ordinary.notes == [f"Some are missing. For all stacks, record with `{flags}`."]


def test_nightly_does_record_file_io():
    assert plan(version="157.0a1", features="+fileio").not_honoured == []


def test_another_program_gets_every_thread_and_no_warning():
    result = plan(gecko=False)
    assert (result.settings.threads, result.not_honoured) == (("*",), [])


def test_the_sampler_alone_does_not_claim_javascript():
    assert plan(backend="sampler").settings.features == {"stackwalk", "cpu"}


@pytest.mark.parametrize(
    "arguments",
    [
        {"backend": "devtools", "devtools": NO},
        {"backend": "signal", "gecko": False},
        {"sampler": "perf", "engines": ONLY_PROCFS},
        {"sampler": "off", "gecko": False},
    ],
)
def test_a_forced_choice_that_cannot_work_is_refused(arguments):
    with pytest.raises(ProfctlError):
        plan(**arguments)


@pytest.mark.parametrize(
    ("arguments", "is_on"),
    [
        ({"sampler": "off", "threads": "glean.dispatcher"}, True),
        ({"engines": [Access("perf", False, "It needs Linux.")], "preset": "glean"}, True),
        ({"sampler": "off", "threads": "dconf worker"}, True),
        ({"sampler": "off", "threads": "GeckoMain,StyleThread"}, False),
        ({"sampler": "off", "preset": "media"}, False),
        ({"sampler": "off", "threads": "glean", "features": "-unregisteredthreads"}, False),
        ({"threads": "glean"}, False),
    ],
)
def test_firefox_reports_unregistered_threads_where_no_sampler_can(arguments, is_on):
    result = plan(**arguments)
    assert ("unregisteredthreads" in result.configuration["features"]) == is_on
    assert "unregisteredthreads" not in result.settings.features  # that would keep them all


def test_a_signal_names_what_would_give_those_threads():
    (line,) = plan(devtools=NO, sampler="off", threads="glean").not_honoured
    assert line == "A signal gives no track to glean; DevTools would give their CPU time. Do this."
