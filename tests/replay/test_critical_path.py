"""The critical path of real recordings, against the targets' own clocks."""

import pytest

import profctl as api


@pytest.mark.parametrize("version", [128, 157])
def test_a_pages_path_has_its_request_its_script_and_the_parents_answer(recording, version):
    recorded = recording(f"troubled-{version}")
    truth = recorded.truth
    steps = api.load(recorded.path, threads=f"tid:{truth['page']}").critical_path

    def time_in(is_wanted):
        return sum(step.duration_ms for step in steps if is_wanted(step))

    found = {
        "slow": time_in(lambda step: step.object == truth["url"] + "slow"),
        "hang": time_in(lambda step: step.function == "rebuildIndex"),
        "sync": time_in(lambda step: step.function == "answerSlowly" and step.pid != truth["page"]),
    }
    assert found == pytest.approx({key: truth[key] for key in found}, rel=0.1)
