"""The probe table as Windows wants it: a MOF for the classic provider, and a profile for WPR."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from profctl.errors import BadInput
from profctl.settings.probes import CLASSIC, TRACELOGGING, Probe, probe_table, providers
from profctl.system.files import atomic_write, check_output, make_output_folder
from profctl.system.privilege import give_to_caller
from profctl.text import did_you_mean, split_list

# Firefox makes a marker for an observer topic only while its own profiler is on.
PROFILER_ON = "profctl env --features nostacksampling --shell powershell | Invoke-Expression"
# xperf's name for each of the kernel's flags, and WPR's.
KERNEL_FLAGS = {
    "PROC_THREAD": "ProcessThread",
    "LOADER": "Loader",
    "HARD_FAULTS": "HardFaults",
    "FILENAME": "Filename",
    "FILE_IO": "FileIO",
    "FILE_IO_INIT": "FileIOInit",
}
VERBOSE_LEVEL = 5
BUFFER_KIB, BUFFERS = 1024, 64
_PROVIDER_CLASS = "MozillaProvider"
_EVENT_TYPE = 1  # what Firefox gives every probe


def keyword_mask(text: str | None) -> int:
    """The TraceLogging keywords that `--keywords` names; all of them without it."""
    keywords = providers()[TRACELOGGING].keywords
    by_name = {name.lower(): bit for name, bit in keywords.items()}
    mask = 0
    for name in keywords if text is None else split_list(text) or [text]:
        if name.lower() not in by_name:
            fix = did_you_mean(name, keywords, f"Choose from {', '.join(keywords)}.")
            raise BadInput(f"--keywords: there is no keyword '{name}'.", fix)
        mask |= by_name[name.lower()]
    return mask


def class_name(probe: Probe) -> str:
    """The GUID's start tells apart names that differ only in punctuation."""
    return f"MozillaEvent_{re.sub(r'[^A-Za-z0-9]', '_', probe.name)}_{probe.guid[:8]}"


def mof(probes: Sequence[Probe]) -> str:
    provider = providers()[CLASSIC]
    parts = [
        "// Made by `profctl etw manifest`. Register it, as administrator, with mofcomp.\n"
        '#pragma namespace("\\\\\\\\.\\\\root\\\\wmi")\n#pragma autorecover\n',
        _class(_PROVIDER_CLASS, "EventTrace", provider.name, _guid(provider.guid)),
    ]
    for probe in probes:
        if probe.provider == CLASSIC:
            name, about = class_name(probe), probe.description or probe.name
            display = f"DisplayName({_string(probe.name)}) : Amended"
            kind = f'EventType({_EVENT_TYPE}), EventTypeName("Fired") : Amended'
            parts += [
                _class(name, _PROVIDER_CLASS, about, _guid(probe.guid), "EventVersion(0)", display),
                _class(f"{name}_Fired", name, about, kind),
            ]
    return "\n".join(parts)


def _class(name: str, parent: str, description: str, *qualifiers: str) -> str:
    listed = ["dynamic : ToInstance", f"Description({_string(description)}) : Amended", *qualifiers]
    joined = ",\n ".join(listed)
    return f"[{joined}]\nclass {name} : {parent}\n{{\n}};\n"


def _guid(guid: str) -> str:
    return f'Guid("{{{guid.upper()}}}")'


def _string(text: str) -> str:
    """In ASCII, which means the same in every code page."""
    units = memoryview(text.encode("utf-16")).cast("H")[1:]
    spelled = (chr(u) if u < 127 and chr(u) not in '"\\' else f"\\x{u:04X}" for u in units)
    return '"' + "".join(spelled) + '"'


def wprp(mask: int) -> str:
    def add(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
        return ElementTree.SubElement(parent, tag, attributes)

    root = ElementTree.Element("WindowsPerformanceRecorder", Version="1.0", Author="profctl")
    profiles = add(root, "Profiles")
    for tag, name in (("SystemCollector", "NT Kernel Logger"), ("EventCollector", "Firefox")):
        collector = add(profiles, tag, Id=tag, Name=name)
        add(collector, "BufferSize", Value=str(BUFFER_KIB))
        add(collector, "Buffers", Value=str(BUFFERS))
    flags = add(add(profiles, "SystemProvider", Id="FileIo"), "Keywords")
    for flag in KERNEL_FLAGS.values():
        add(flags, "Keyword", Value=flag)
    for kind, provider in providers().items():
        element = add(
            profiles, "EventProvider", Id=kind, Name=provider.guid, Level=str(VERBOSE_LEVEL)
        )
        if chosen := {name: bit for name, bit in provider.keywords.items() if bit & mask}:
            keywords = add(element, "Keywords")
            keywords.append(ElementTree.Comment(f" {provider.name}: {', '.join(chosen)} "))
            add(keywords, "Keyword", Value=hex(mask))
    for mode in ("File", "Memory"):  # WPR wants both
        profile = add(
            profiles,
            "Profile",
            Id=f"Firefox.Verbose.{mode}",
            Name="Firefox",
            Description="Firefox's probes and markers, with file I/O",
            LoggingMode=mode,
            DetailLevel="Verbose",
        )
        collectors = add(profile, "Collectors")
        system = add(collectors, "SystemCollectorId", Value="SystemCollector")
        add(system, "SystemProviderId", Value="FileIo")
        events = add(add(collectors, "EventCollectorId", Value="EventCollector"), "EventProviders")
        for kind in providers():
            add(events, "EventProviderId", Value=kind)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def write(folder: Path, keywords: str | None, force: bool) -> dict[str, Path]:
    """Writes both files, and gives their paths by their endings."""
    texts = {
        "mof": mof(probe_table()),
        "wprp": wprp(keyword_mask(keywords)),
    }
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is not a folder.", "Give the folder for both files.")
    make_output_folder(folder)
    paths = {kind: folder / f"firefox.{kind}" for kind in texts}
    for path in paths.values():
        check_output(path, force)
    for kind, path in paths.items():
        with atomic_write(path, force) as file:
            file.write(texts[kind].replace("\n", "\r\n").encode())
        give_to_caller(path)
    return paths
