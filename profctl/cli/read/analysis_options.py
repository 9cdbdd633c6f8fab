"""What the commands that read a profile share: the file, its parts, and its symbols."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from profctl.cli import options
from profctl.remarks import Remarks
from profctl.settings.units import parse_bytes, parse_seconds
from profctl.symbols.folders import checked_folders

if TYPE_CHECKING:
    from profctl.profile.view import ProfileView
    from profctl.symbols.resolver import Resolver

ProfileFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="A profile: raw, processed or simpleperf's; may be gzipped, or in a zip.",
    ),
]
Threads = Annotated[
    str | None,
    typer.Option(
        "--threads",
        metavar="LIST",
        help="Only these threads: parts of names, tid:N, pid:N, processes' labels, or sites.",
    ),
]
Between = Annotated[
    tuple[str, str] | None,
    typer.Option(
        "--between",
        metavar="A B",
        help="Only from A to B: times like 1.5s, marks, measures, markers, probes, start or end.",
    ),
]
During = Annotated[
    str | None,
    typer.Option(
        "--during", metavar="MARKER", help="Only the time inside the markers with this name."
    ),
]
Waits = Annotated[
    bool, typer.Option("--waits", help="Count all of a thread's time, also when it waits.")
]


def load_named(
    path: Path,
    remarks: Remarks,
    symbol_dirs: Sequence[Path] | None,
    no_symbols: bool,
    threads: str | None,
    between: tuple[str, str] | None,
    waits: bool,
    during: str | None = None,
    names_later: bool = False,
) -> "ProfileView":
    """The chosen part of a profile, with the names that local files can give it."""
    from profctl.transform import loading

    folders = checked_folders(symbol_dirs)
    return loading.load_named(
        path, remarks, None if no_symbols else folders, threads, between, during, waits, names_later
    )


@dataclass
class SymbolFlags:
    """A flag wins over its environment variable, and an empty one means no server of that kind."""

    symbol_dirs: options.SymbolDirs = None
    symbol_servers: options.SymbolServers = None
    debuginfod: options.Debuginfod = None
    offline: Annotated[bool, typer.Option("--offline", help="Ask no other host.")] = False
    cache_limit: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="Keep at most this much of downloaded symbols. "
            "[default: $PROFCTL_SYMBOL_CACHE_LIMIT, or 4GiB]",
        ),
    ] = None
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="TIME",
            parser=lambda text: parse_seconds(str(text), "--timeout"),
            help="Give up on a server that is silent for this long. "
            "[default: 30s for a file, 120s for debuginfod, 300s for the API]",
        ),
    ] = None

    def resolver(self, file: Path, remarks: Remarks) -> "Resolver":
        from profctl.formats import sidecars
        from profctl.symbols.cache import SymbolCache
        from profctl.symbols.resolver import Resolver
        from profctl.symbols.servers import Downloader, choose_servers

        folders = checked_folders(self.symbol_dirs)
        limit = None if self.cache_limit is None else parse_bytes(self.cache_limit, "--cache-limit")
        cache = SymbolCache(limit)
        cache.trim()
        servers = (
            [] if self.offline else choose_servers(self.symbol_servers, self.debuginfod, remarks)
        )
        downloader = Downloader(servers, self.timeout, remarks) if servers else None
        return Resolver(
            remarks,
            folders,
            cache=cache,
            downloader=downloader,
            is_thorough=True,
            samplys_names=sidecars.beside(file),
        )
