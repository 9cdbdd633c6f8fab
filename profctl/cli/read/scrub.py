"""`profctl scrub`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.cli.read.analysis_options import ProfileFile
from profctl.errors import BadInput
from profctl.system.files import check_output


def command(
    file: ProfileFile,
    destination: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            parser=options.file_name,
            help="Where to save; gzipped if it ends in .gz.",
        ),
    ],
    keep: options.Keep = None,
    force: options.Force = False,
    open_viewer: options.Open = False,
    as_json: options.Json = False,
) -> None:
    """Copy a profile without its URLs, paths and other private text.

    Times, stacks and library ids stay, so the copy gives the same numbers
    and can still get names.

    \b
    Examples:
      profctl scrub slow.json.gz -o for-the-bug.json.gz
      profctl scrub slow.json.gz -o ours.json.gz --keep example.org
    """
    from profctl.formats import archives
    from profctl.formats.reading import Source
    from profctl.transform.scrub.files import REMAINS, kept_hosts, scrub

    remarks = output.ShownRemarks()
    if archives.is_stored_in(file, destination):
        raise BadInput(f"{destination} is the profile that is read.", "Choose another name.")
    check_output(destination, force)
    scrubbed = scrub(Source(file, remarks), destination, force, kept_hosts(keep or ()))
    if as_json:
        result = {"path": destination.absolute(), **asdict(scrubbed), "remains": REMAINS}
        output.print_json(result | remarks.as_json())
    else:
        output.print_line(f"Saved {destination}")
        for sentence in scrubbed.sentences():
            output.print_sentence(sentence)
    if open_viewer:
        from profctl.cli.read.open import show

        show(destination)
