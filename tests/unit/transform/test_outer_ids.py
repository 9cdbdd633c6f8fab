"""A sandboxed Firefox's part gets the user's ids, wherever it has one."""

import json

from profctl.profile.model import PAST_ALL_IDS, Profile, ProfiledProcess
from profctl.profile.provenance import Provenance
from profctl.recording.backends.base import Parts
from profctl.transform.unregistered import add_tracks
from support.profiles import loaded, process, steady, thread


def translated(document, outer_ids, sampled=None, missing=()):
    notes = Provenance(missing_processes=list(missing))
    parts = Parts(notes, profile=loaded(document), outer_ids=outer_ids)
    parts.use_outer_ids(sampled)
    parts.use_outer_ids()
    return parts


def main_of(pid, *markers):
    return thread(samples=steady(("main", 10)), markers=markers, pid=pid, tid=pid)


def test_markers_logs_and_the_filter_change_with_the_threads():
    text = json.dumps({"pid": 2, "note": '["tid 5'})  # a page's own, which is not an id
    life = {"type": "UnregisteredThreadLifetime", "Thread Id": 5}
    main = main_of(
        2,
        ("IPC", 1, 1, 0, {"type": "IPC", "otherPid": 7, "threadId": 2}),
        ("IPC", 1, 1, 0, {"type": "IPC", "otherPid": -1}),
        (text, 2, 2, 0, {"type": "Text", "name": text}),
        ("tid 5 glean.init", 3, 4, 1, life),
    )
    events = [[1, "Waiting for pending profile, pid:", 9], [2, "Finished, total size:", 9]]
    document = process(
        main,
        processes=[process(main_of(7))],
        configuration={"features": ["unregisteredthreads"], "threads": ["pid:7", "DOM"]},
        other={"profileGatheringLog": {"2": {"events": events}}},
    )
    parts = translated(document, {2: 7, 5: 105, 7: 107, 9: 109}, missing=[9])
    profile = parts.profile
    add_tracks(profile)
    assert [(each.pid, each.tid) for each in profile.threads] == [(7, 7), (7, 105), (107, 107)]
    assert [(each.name, each.payload) for each in profile.threads[0].markers()] == [
        ("IPC", {"type": "IPC", "otherPid": 107, "threadId": 7}),
        ("IPC", {"type": "IPC", "otherPid": -1}),
        (text, {"type": "Text", "name": text}),
        ("tid 105 glean.init", life | {"Thread Id": 105}),
    ]
    assert profile.configuration["threads"] == ["pid:107", "DOM"]
    assert profile.unanswered == parts.provenance.missing_processes == [109]


def test_a_process_that_has_ended_gets_the_samplers_id_or_an_impossible_one():
    document = process(main_of(2), processes=[process(main_of(7)), process(main_of(102))])
    seen = [ProfiledProcess(ids[0], "", os_ids=ids) for ids in ([99], [102, 2], [107, 7, 1])]
    profile = translated(document, {}, Profile("Firefox", 1, 0, seen)).profile
    parent, ended, unseen = (each.pid for each in profile.threads)
    assert (parent, ended) == (102, 107) and unseen > PAST_ALL_IDS


def test_outside_a_sandbox_nothing_changes():
    seen = [ProfiledProcess(ids[0], "", os_ids=ids) for ids in ([2], [7, 2])]
    document = process(main_of(2), processes=[process(main_of(7)), process(main_of(9))])
    profile = translated(document, {}, Profile("Firefox", 1, 0, seen)).profile
    assert [each.pid for each in profile.threads] == [2, 7, 9]
