"""`--symbolicate`: asks servers for names once the profile is safely on disk."""

from collections.abc import Sequence
from dataclasses import replace

from profctl.errors import BadInput
from profctl.recording.assembly import Saved, Saving
from profctl.remarks import Remarks
from profctl.settings.config import symbolicates_by_default


def with_servers(
    saving: Saving,
    asked: bool | None,
    symbol_servers: Sequence[str] | None,
    debuginfod: Sequence[str] | None,
    remarks: Remarks,
) -> Saving:
    """To name a server is to ask for it."""
    is_named = any([*(symbol_servers or ()), *(debuginfod or ())])
    if (asked or is_named) and (asked is False or not saving.symbols):
        raise BadInput("The options ask for symbols, and for none.", "Keep one of the two.")
    if asked is None and not is_named and saving.symbols:
        try:
            asked = symbolicates_by_default()
        except BadInput as error:  # a mistake in a config file must not stop `stop`
            remarks.note(f"No symbol server is asked. {error}")
    if not (asked or is_named):
        return saving
    from profctl.symbols.servers import choose_servers

    return replace(saving, servers=tuple(choose_servers(symbol_servers, debuginfod, remarks)))


def symbolicate(saved: Saved, saving: Saving, remarks: Remarks) -> Saved:
    if saving.servers is None:
        return saved
    from profctl.formats.files import load
    from profctl.symbols.resolver import Resolver
    from profctl.symbols.servers import Downloader
    from profctl.transform.naming import name_frames
    from profctl.transform.script_naming import Reach, name_scripts

    downloader = Downloader(saving.servers, None, remarks)
    resolver = Resolver(remarks, saving.symbol_dirs, downloader=downloader, is_thorough=True)
    remarks.progress(f"{saved.path} is saved; looking for more names")
    try:
        profile = load(saved.path, remarks)
        name_frames(profile, resolver)
        name_scripts(profile, saving.symbol_dirs, Reach.ANY_HOST, remarks)
        saving.save(profile, saved.path, True, Remarks())  # new names bring paths of sources
    except (Exception, KeyboardInterrupt) as error:
        why = str(error) or "It was interrupted."
        remarks.warn(
            f"{saved.path} has only the local names; `profctl symbolicate` adds more. {why}"
        )
    return saved
