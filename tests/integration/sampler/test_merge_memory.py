import tracemalloc

from profctl.formats import files
from profctl.remarks import Remarks
from profctl.transform.merge import merge
from support.sampling import merged, track
from support.spools import STILL_RUNNING, WORK, at, chunk, facts, run, write


def busy_chunks(count):
    for start in range(0, count * 500, 500):
        samples = [(at(start + n), 0) for n in range(500)]
        activity = facts(2, [run(start, start + 500, STILL_RUNNING)], samples, [])
        yield chunk(start, start + 500, activity, stacks=[WORK])


def test_the_merge_holds_less_than_twice_the_text_it_makes(tmp_path):
    write(tmp_path, busy_chunks(30))
    tracemalloc.start()
    size = sum(map(len, files.encode(merge(None, files.load(tmp_path, Remarks(), "spool")))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(track(merged(tmp_path), "glean").running) == 15_000
    assert peak < 2 * size
