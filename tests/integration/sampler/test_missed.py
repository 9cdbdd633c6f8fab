"""What an engine cannot see is counted or named, and nothing else is recorded."""

import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from profctl.system import procfs
from support.processes import PROFCTL, profctl, profctl_json, running, until
from support.sampling import build, let_run, sampling, track

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# It writes the CPU time of its children, by the kernel's count, in milliseconds.
SHORT_CHILDREN = """if 1:
    import os, resource
    while (ms := sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) * 1000) < 300:
        os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)
    open("children_ms", "w").write(str(ms))
    print("ready", flush=True)
    input()"""


def record_short_children(*flags):
    script = f"print('ready', flush=True); input()\n{SHORT_CHILDREN}"
    with running([sys.executable, "-c", script], cwd=os.getcwd()) as child:
        profctl("start", child.pid, "--sampler", "procfs", *flags)
        print(file=child.stdin, flush=True)
        child.stdout.readline()
        profctl("stop", child.pid, "-o", "out.json")
    return float(Path("children_ms").read_text())


def test_polling_counts_the_children_that_it_never_saw():
    truth = record_short_children()
    report = profctl_json("report", "out.json", "--limit", 0)
    assert "(short-lived)" in [thread["name"] for thread in report["threads"]]
    # /proc gives that total in ticks of 10 ms, for user time and system time each.
    assert sum(thread["cpu_ms"] for thread in report["threads"]) >= truth - 20
    assert "unseen_cpu" in [caveat["kind"] for caveat in report["caveats"]]


def test_a_budget_is_not_kept_on_what_polling_missed():
    record_short_children("--threads", "python")
    (thread,) = [t for t in profctl_json("report", "out.json")["threads"] if t["cpu_ms"] > 5][:1]
    budget = f"thread:tid:{thread['tid']}<={thread['cpu_ms'] + 20:.0f}ms"
    (check,) = profctl_json("report", "out.json", "--budget", budget, expect=None)["budgets"]
    assert (check["status"], check["reason"][:18]) == ("unsure", "The sampler missed")


def test_polling_keeps_every_thread_at_the_limit_of_open_files():
    script = """if 1:
        import threading
        threading.stack_size(1 << 16)
        for _ in range(150):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        print("ready", flush=True)
        input()"""
    with running([sys.executable, "-c", script]) as child:
        limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))  # noqa: E731
        profctl("start", child.pid, "--sampler", "procfs", preexec_fn=limit)
        saved = profctl_json("stop", child.pid, "-o", "out.json")
    assert (len(saved["threads"]), saved["complete"]) == (151, True)
    assert all(t["span_ms"] > 0 for t in profctl_json("report", "out.json")["threads"])


def test_a_program_with_the_launchers_name_is_recorded():
    Path("launcher_process.py").write_text("import time\nwhile time.thread_time() < 0.2: pass\n")
    profctl(
        "run", "--sampler", "ptrace", "-o", "out.json", "--", sys.executable, "launcher_process.py"
    )
    assert sum(thread["cpu_ms"] for thread in profctl_json("report", "out.json")["threads"]) > 100


def test_polling_follows_the_programs_orphans_and_not_its_neighbours():
    for name in ("orphan", "neighbour"):
        shutil.copy(shutil.which("sleep"), name)
    program = "(./orphan 60 & echo $! > orphan.pid); read line"
    command = [*PROFCTL, "run", "--sampler", "procfs", "-o", "out.json", "--", "sh", "-c", program]
    with running(command, handshake=False, cwd=os.getcwd(), stderr=subprocess.DEVNULL) as run:
        until(lambda: Path("orphan.pid").exists() and Path("orphan.pid").read_text(), "the orphan")
        orphan = int(Path("orphan.pid").read_text())
        # It is in the same process group as the program, and is an orphan too.
        spawn = ["sh", "-c", "./neighbour 60 >/dev/null & echo $!"]
        neighbour = int(subprocess.check_output(spawn))
        try:
            until(lambda: procfs.stat(orphan, orphan).name == "orphan", "the orphan's exec")
            print(file=run.stdin, flush=True)
            assert run.wait() == 0
        finally:
            for pid in (orphan, neighbour):
                os.kill(pid, 9)
    names = {thread["name"] for thread in profctl_json("report", "out.json")["threads"]}
    assert "orphan" in names and "neighbour" not in names


@pytest.fixture
def launcher(home):
    if os.statvfs(home).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder ignores setuid")
    home.chmod(0o777)
    path = Path(shutil.copy(build("privileged_launcher"), home))
    path.chmod(0o4755)
    return path


@pytest.mark.root
@pytest.mark.perf
def test_perf_attaches_again_behind_a_setuid_launcher(launcher, home):
    program = shutil.copy(build(), home)
    script = f"echo ready; read line; exec {' '.join(NOBODY)} {launcher} {program} busy"
    with running(["sh", "-c", script]) as child, sampling(child.pid, "busy") as sampler:
        print(file=child.stdin, flush=True)
        until(lambda: procfs.stat(child.pid, child.pid).name == "privileged_laun", "the launcher")
        print(file=child.stdin, flush=True)
        child.stdout.readline()
        until(lambda: "busy" in procfs.thread_names(child.pid).values(), "the thread")
        let_run(child.pid, 200, "busy")
        saved = sampler.finish()
    assert track(saved, "busy").running
    assert saved.warnings == []


@pytest.mark.root
@pytest.mark.perf
def test_a_program_that_keeps_its_privilege_has_its_cpu_time_and_a_reason(launcher, home):
    run = [
        *NOBODY,
        *PROFCTL,
        "run",
        "--sampler",
        "perf",
        "--json",
        "-o",
        "out.json",
        "--",
        launcher,
    ]
    saved = json.loads(subprocess.check_output(run, cwd=home))
    assert (saved["exit_code"], saved["complete"]) == (0, False)
    assert "has CPU time but no stacks" in " ".join(saved["warnings"])
    (thread,) = profctl_json("report", home / "out.json")["threads"]
    assert thread["cpu_ms"] > 0


def status_of(budget, *run, expect=0):
    profctl("run", "-o", "out.json", *run, expect=expect)
    return profctl_json("report", "out.json", "--budget", budget, expect=None)["budgets"][0][
        "status"
    ]


def test_a_budget_is_not_kept_by_a_program_that_was_cut_short():
    program = ("--", "sh", "-c", "echo $$ > pid; exec sleep 60 >/dev/null 2>&1")
    try:
        assert status_of("thread:*<=10s", "--duration", "0.3s", *program) == "unsure"
    finally:
        os.kill(int(until(Path("pid").read_text, "its PID")), 9)


def test_a_budget_is_not_kept_by_a_program_that_crashed():
    assert status_of("thread:*<=10s", "--", "sh", "-c", "kill -KILL $$") == "unsure"


def test_a_budget_is_not_kept_by_work_that_went_on_in_the_background():
    spin = "(: > began; while :; do :; done) >/dev/null 2>&1 & echo $! > pid; sleep 0.3"
    try:
        assert status_of("thread:*<=10s", "--", "sh", "-c", spin) == "unsure"
    finally:
        os.kill(int(Path("pid").read_text()), 9)


def test_an_idle_process_in_the_background_spoils_no_budget():
    idle = "sleep 60 >/dev/null 2>&1 & echo $! > pid; sleep 0.7"
    try:
        assert status_of("thread:*<=10s", "--", "sh", "-c", idle) == "kept"
    finally:
        os.kill(int(Path("pid").read_text()), 9)


def test_a_program_whose_name_is_not_utf8_is_saved():
    name = os.fsdecode(b"./caf\xe9")
    shutil.copy(shutil.which("true"), name)
    profctl("run", "-o", "out.json", "--", name, errors="replace")
    assert [t["name"][:3] for t in profctl_json("report", "out.json")["threads"]] == ["caf"]


def test_polling_says_when_a_parent_keeps_no_total_of_its_children():
    script = """if 1:
        import os, signal, time
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        if not os.fork():
            time.sleep(0.5)
            os._exit(0)
        try:
            os.wait()
        except ChildProcessError:
            pass"""
    saved = profctl_json("run", "--sampler", "procfs", "--", sys.executable, "-c", script)
    assert not saved["complete"] and "ignores SIGCHLD" in " ".join(saved["warnings"])


def test_polling_says_when_a_program_that_it_did_not_launch_leaves_an_orphan():
    script = "echo ready; read line; (sleep 60 >/dev/null & echo $!); read line"
    with running(["sh", "-c", script], start_new_session=True) as child:
        profctl("start", child.pid, "--sampler", "procfs")
        print(file=child.stdin, flush=True)
        orphan = int(child.stdout.readline())
        saved = profctl_json("stop", child.pid, "-o", "out.json")
        os.kill(orphan, 9)
    assert not saved["complete"] or orphan in [thread["pid"] for thread in saved["threads"]]


def test_the_reader_of_a_pipe_sees_it_when_the_program_closes_it():
    command = [*PROFCTL, "run", "--exit-code", "--", "sh", "-c", "exec >&-; read line; exit 7"]
    with running(command, handshake=False, stderr=subprocess.PIPE) as run:
        assert run.stdout.read() == ""
        run.stderr.close()  # nobody reads the summary
        print(file=run.stdin, flush=True)
        assert run.wait() == 7
