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


def test_a_page_that_only_animates_and_polls_waits_for_nothing(recording):
    steps = api.load(recording("waking-157").path, threads="127.0.0.1").critical_path
    idle = [step for step in steps if step.state == "idle"]
    assert sum(step.duration_ms for step in idle) > 3000
    assert {step.waited_for for step in idle} == {None}


def test_a_task_that_a_page_gave_to_a_new_worker_is_on_its_path(recording):
    page = api.load(recording("shop-157-vite").path, threads="127.0.0.1")
    in_worker = sum(step.duration_ms for step in page.critical_path if step.thread == "DOM Worker")
    assert in_worker == pytest.approx(771, rel=0.1)  # by Firefox's marker of the worker's event
