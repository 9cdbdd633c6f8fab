"""`watch` on a real Firefox: the stalls that it catches, its false captures, and its cost.

    python benchmarks/watching.py [--minutes N] [--stalls N] [FLAGS OF WATCH ...]

It browses first: every 15 s a new tab with an ordinary page, of which three stay open. Then it
plants stalls of 600 ms, in turn spinning and blocked, in a tab and in the parent. Exits 1 if a
target is missed.
"""

import argparse
import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from profctl.system import procfs
from support import quiet
from support.sampling import sampler_of
from support.stalling import STALLS, stalling_firefox, watching

MB, PAGE_SECONDS, STALL_MS = 1e6, 15, 600
# The longest time between two ticks of a timer in the parent, since the last call.
FREEZE = """() => {
  const window = Services.wm.getMostRecentWindow("navigator:browser"), longest = window.longest;
  let last = Date.now();
  window.longest = 0;
  window.clearInterval(window.ticks);
  window.ticks = window.setInterval(() => {
    window.longest = Math.max(window.longest, Date.now() - last);
    last = Date.now();
  }, 20);
  return longest;
}"""
MOST_SHARE, MOST_GROWTH = 0.01, 1.1


def browse(firefox, watch, minutes):
    """Returns the misses."""
    ours = [psutil.Process(watch.process.pid), sampler_of(firefox.pid)]
    state, memory, disk = Path(ours[1].cmdline()[-1]).parent, [], []

    def cpu():
        return [procfs.process_cpu_time(each.pid) / 1e9 for each in ours]

    began, used = time.monotonic(), cpu()
    for page in range(round(minutes * 60 / PAGE_SECONDS)):
        firefox.browse(f"site{page % 7}.test")
        time.sleep(PAGE_SECONDS)
        assert watch.process.poll() is None, watch.said[-2000:]
        memory.append(sum(each.memory_info().rss for each in ours) / MB)
        disk.append(sum(each.stat().st_size for each in state.rglob("*") if each.is_file()) / MB)
    shares = [
        (now - then) / (time.monotonic() - began) for now, then in zip(cpu(), used, strict=True)
    ]
    print(f"{minutes:g} minutes of ordinary pages: {len(watch.captures)} captures (target: none)")
    print(f"  alarms that the recording did not bear out: {watch.said.count('bear out')}")
    print(f"  of a core: {sum(shares):.2%}, {shares[1]:.2%} the sampler's (target: below 1%)")
    misses = bool(watch.captures) + (sum(shares) >= MOST_SHARE)
    for name, sizes in (("memory", memory), ("disk", disk)):
        quarter = len(sizes) // 4
        early, late = max(sizes[quarter : 2 * quarter]), max(sizes[-quarter:])
        print(f"  {name}: at most {early:.1f} MB in the second quarter, {late:.1f} MB in the last")
        misses += minutes >= 20 and late > early * MOST_GROWTH  # the spool fills in three minutes
    return misses


def plant(firefox, watch, count):
    errors, waits, freezes = [], [], []
    firefox.open_another_site()
    for name in itertools.islice(itertools.cycle(STALLS), count):
        known, truth = len(watch.captures), firefox.do(name, STALL_MS)
        began = time.monotonic()
        firefox.console.call(FREEZE)
        while time.monotonic() < began + 90:
            if found := [c for c in watch.captures[known:] if c["stall"]["function"] == name]:
                errors.append(found[0]["stall"]["duration_ms"] - truth)
                waits.append(time.monotonic() - began)
                freezes.append(firefox.console.call(FREEZE))
                break
            time.sleep(0.05)
    print(f"{len(errors)} of {count} stalls captured with their function (target: all)")
    print(
        f"  their length, less Firefox's own clock's: {min(errors):+.0f} to {max(errors):+.0f} ms"
    )
    print(f"  saved {min(waits):.1f} to {max(waits):.1f} s after the stall")
    print(f"  saving froze the parent for {min(freezes)} to {max(freezes)} ms")
    return len(errors) < count


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--stalls", type=int, default=20)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch, stalling_firefox() as firefox:
        os.environ["XDG_STATE_HOME"] = scratch
        time.sleep(10)  # its launch has stalls of its own
        flags = ["-v", "--cooldown=0", "--after=500ms", *flags]
        with watching(firefox.pid, *flags, folder=f"{scratch}/captures") as watch:
            print(next(line for line in watch.remarks if "Watching" in line), end="")
            misses = arguments.minutes and browse(firefox, watch, arguments.minutes)
            misses += arguments.stalls and plant(firefox, watch, arguments.stalls)
            watch.finish()
    sys.exit(bool(misses))


if __name__ == "__main__":
    quiet.require()
    main()
