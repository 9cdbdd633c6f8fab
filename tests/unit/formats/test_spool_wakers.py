"""A waker goes by the name of its track."""

from profctl.formats import files
from profctl.profile.causes import Cause, WaitKind, Waker
from profctl.remarks import Remarks
from profctl.timeline.kernel.facts import Facts, Wait
from support.spools import at, chunk, glean, run, write


def test_a_joined_thread_has_the_name_that_it_gave_itself_later(tmp_path):
    joiner, joined = glean(), glean(key=3, tid=102)
    joined.name = "glean.upload"
    early = Waker("glean", 100, 102)
    join = Wait(at(11), WaitKind.JOIN, "thread glean", 0x7000, holder=early)
    facts = Facts(joiner.key, runs=[run(0, 10), run(90, 100)], waits=[join])
    write(tmp_path, [chunk(0, 100, facts)], threads=[joiner, joined])
    thread = next(t for t in files.load(tmp_path, Remarks(), "spool").threads if t.tid == 101)
    expected = Cause(WaitKind.JOIN, "thread glean.upload", Waker("glean.upload", 100, 102))
    assert expected in thread.stacks.causes.values()
