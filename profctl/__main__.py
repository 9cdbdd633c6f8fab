"""The entry point. Tab is answered before typer is imported."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["__complete"]:
        from profctl.completion.answer import answer

        sys.stdout.buffer.write(answer(sys.argv[2:]).encode(errors="replace"))
        return
    from profctl.cli.app import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
