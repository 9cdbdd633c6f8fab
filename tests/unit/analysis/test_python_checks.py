"""The Python API passes nothing that a profile cannot show."""

import pytest

import profctl
from support.profiles import IDLE_LABEL, process, steady, thread, written


def loaded(**meta):
    samples = steady(("work", 20), (IDLE_LABEL, 100, 0))
    return profctl.load(written(process(thread(samples=samples), profilingStartTime=0, **meta)))


def test_check_passes_only_a_budget_that_is_kept():
    page = loaded()
    page.check("work<=20ms")
    with pytest.raises(profctl.ProfctlError, match="20 ms is over 19 ms"):
        page.check("work<=20ms", "work<=19ms")
    with pytest.raises(profctl.BadInput, match="matches nothing"):
        page.check("wrok<=20ms")
    with pytest.raises(profctl.BadInput, match="no budget"):
        page.check()


def test_a_profile_that_lacks_time_is_not_free_of_stalls():
    assert loaded().stalls == []
    partial = loaded(profctl={"incomplete": ["Firefox's own part is missing."]})
    with pytest.raises(profctl.ProfctlError, match="own part is missing"):
        assert partial.stalls
    with pytest.raises(profctl.ProfctlError, match="cannot be checked"):
        partial.check("work<=1s")
    assert partial.report.stalls == []
