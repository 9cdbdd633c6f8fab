"""Code that is easy to leave without a name, or to give the wrong one."""

import re
import shutil
from pathlib import Path

import pytest

from profctl.profile.libraries import Library
from profctl.symbols.search_paths import VDSO, SearchPaths
from support.processes import profctl, running
from support.sampling import let_run
from support.symbol_files import inlining_program, run

MANGLED = "_ZN6widget4spinEv"
CALLER = f"""
#include <time.h>
void tiny(void);
void spin(void) __asm__("{MANGLED}${"0123456789abcdef" * 2}");
__attribute__((noinline)) void spin(void) {{ for (int i = 0; i < 100000; i++) time(0), tiny(); }}
int main(int count, char **_) {{ while (count > 1 || clock() < CLOCKS_PER_SEC / 2) spin(); }}
"""


def caller(work=""):
    Path("tiny.c").write_text(
        f"static void __attribute__((noipa)) own(void) {{ {work} }}\nvoid tiny(void) {{ own(); }}"
    )
    Path("app.c").write_text(CALLER)
    run("gcc", "-O2", "-shared", "-fPIC", "tiny.c", "-o", "libtiny.so")
    run("gcc", "-O2", "app.c", "-o", "app", "-L.", "-ltiny", f"-Wl,-rpath,{Path.cwd()}")
    return Path("app").absolute()


def collapsed(cli, *flags):
    return cli("export", "p.json", "--format", "collapsed", *flags).stdout


@pytest.mark.perf
def test_the_vdso_a_stub_and_a_name_with_a_linkers_hash(cli):
    profctl("run", "-o", "p.json", "--", caller())
    spin = run("c++filt", MANGLED).strip()
    callees = set(re.findall(rf"main;{re.escape(spin)};(\S+) ", collapsed(cli)))
    assert callees & {"time", "__vdso_time"} or "x86" not in run("uname", "-m")
    assert callees & {"time@plt", "tiny@plt"}
    assert not any(name.startswith("app+0x") for name in callees)


def test_the_copy_of_the_vdso_is_no_file_that_a_kill_could_leave():
    copy = next(SearchPaths((), ()).candidates(Library(VDSO)))
    assert (copy.read_bytes()[:4], copy.stat().st_nlink) == (b"\x7fELF", 0)


def test_files_that_are_replaced_keep_their_names(cli):
    def replace(name):
        Path(shutil.copy("/bin/true", "new")).replace(name)

    with running([caller("for (volatile int i = 0; i < 99; i++);"), 1], handshake=False) as target:
        let_run(target.pid, 20)
        replace("app")
        profctl("start", target.pid, "--sampler", "perf")
        let_run(target.pid, 200)
        profctl("capture", target.pid, "-o", "first.json")
        replace("libtiny.so")
        profctl("stop", target.pid, "-o", "p.json")
    assert "main;widget::spin();own " in collapsed(cli)


@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_the_launcher_is_not_in_the_profile(cli, sampler):
    profctl("run", "-o", "p.json", "--sampler", sampler, "--", inlining_program().path, 2)
    text = Path("p.json").read_text()
    assert ("innermost (in app)" if sampler == "perf" else '"app"') in text
    assert re.findall(r'"[^"]*(?:\(in (?:lib)?python|Py_|_Py)[^"]*"', text) == []
    assert "python" not in collapsed(cli)
