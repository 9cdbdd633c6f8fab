"""`profctl symbolicate`."""

import os
from contextlib import nullcontext
from dataclasses import asdict

from profctl.cli import options, output
from profctl.cli.read.analysis_options import ProfileFile, SymbolFlags
from profctl.errors import BadInput
from profctl.system.files import check_output, keeping_owner_and_mode
from profctl.text import plural


@options.expand_groups
def command(
    *,
    file: ProfileFile,
    destination: options.Output = None,
    force: options.Force = False,
    symbols: SymbolFlags,
    scrub: options.Scrub = False,
    keep: options.Keep = None,
    open_viewer: options.Open = False,
    json: options.Json = False,
) -> None:
    """Name a profile's addresses, with the help of symbol servers.

    Tries local files, then Mozilla's symbolication API, then debuginfod. Also reads the source
    maps in --symbol-dir. Without -o, the names are written into FILE itself.

    \b
    Examples:
      profctl symbolicate profile.json.gz
      profctl symbolicate profile.json.gz -o named.json.gz
      profctl symbolicate p.json.gz --debuginfod https://debuginfod.debian.net
    """
    from profctl.formats import archives
    from profctl.formats.files import load
    from profctl.recording.assembly import Saving
    from profctl.transform.naming import name_frames
    from profctl.transform.script_naming import Reach, name_scripts

    remarks = output.ShownRemarks()
    saving = Saving().scrubbing(scrub, keep or ())
    is_in_place = not destination or os.path.realpath(destination) == os.path.realpath(file)
    if scrub and is_in_place:
        raise BadInput("--scrub would replace the only whole copy.", "Name another file with -o.")
    if archives.holding(file) and (not destination or archives.is_stored_in(file, destination)):
        raise BadInput("profctl does not change a zip archive.", "Name another file with -o.")
    if destination:
        check_output(destination, force)
    resolver = symbols.resolver(file, remarks)
    profile = load(file, remarks)
    if is_in_place and any(caveat.kind == "newer_format" for caveat in profile.caveats):
        raise BadInput(
            "New names could damage the parts of this format that profctl does not know.",
            "Name another file with -o, so that this one stays as it is.",
        )
    target = destination or (file.resolve() if file.is_symlink() else file)
    if not destination:
        check_output(target, force=True)
    shares = name_frames(profile, resolver)
    # The file may be a stranger's, so no URL in it is asked for.
    mapped = name_scripts(profile, symbols.symbol_dirs or (), Reach.FOLDERS, remarks)
    frames, named, new = (
        sum(getattr(share, count) for share in shares)
        for count in ("frames", "named", "newly_named")
    )
    if destination or mapped or any(share.improved for share in shares):
        remarks.progress(f"Saving {target}")
        with keeping_owner_and_mode(target, remarks) if is_in_place else nullcontext():
            for sentence in saving.save(profile, target, force or not destination, remarks):
                remarks.note(sentence)

    if json:
        output.print_json(
            {"file": target, "frames": frames, "named": named, "newly_named": new}
            | {"mapped_functions": mapped}
            | {"libraries": [asdict(share) for share in shares], **remarks.as_json()}
        )
    else:
        rows = [  # the share is rounded down, so that 100% means all
            (s.name, f"{s.frames:,}", f"{100 * s.named // s.frames}%", ", ".join(s.sources))
            for s in shares
        ]
        if rows:
            output.print_table(("Library", "Frames", "Named", "From"), rows, ("Frames", "Named"))
        total = plural(frames, "native frame")
        output.print_line(f"{target}: {named:,} of {total} have names, {new:,} of them new.")
        if more := sum(share.improved for share in shares) - new:
            output.print_line(f"{more:,} more got better names, lines or inlined calls.")
        if mapped:
            output.print_line(f"Source maps named {plural(mapped, 'JS function')}.")
    if open_viewer:
        from profctl.cli.read.open import show

        show(target)
