"""The entry point. Tab is answered before typer is imported."""

import gc
import os
import sys


def main() -> None:
    if sys.argv[1:2] == ["__complete"]:
        from profctl.cli.tab.answer import answer

        sys.stdout.buffer.write(answer(sys.argv[2:]).encode(errors="replace"))
        return
    # Imports make many objects and no garbage; searching them is a fifth of a short command.
    # So does reading a profile, so what has survived one search is rarely searched again.
    gc.set_threshold(500_000, 100)
    from profctl.system import caller

    caller.take_snapshot()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or importing numpy starts a thread pool
    from profctl.cli.app import run
    from profctl.cli.output import tolerate_closed_pipes

    tolerate_closed_pipes()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    main()
