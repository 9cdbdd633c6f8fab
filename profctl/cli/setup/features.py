"""profctl features"""

from typing import Annotated, Any

import typer

from profctl.cli import options, output
from profctl.settings.builds import named_build
from profctl.settings.catalogue import Build, Feature, catalogue_build
from profctl.settings.features import FeatureList, select_features
from profctl.settings.platforms import host_platform, parse_platform
from profctl.settings.values import PARSERS


def command(
    platform: options.Platform = None,
    firefox: options.Firefox = None,
    features: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Check a set: a,b replaces the default; +a,-b edits it."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show the profiler's features, and check a set of them.

    \b
    Examples:
      profctl features --platform arm
      profctl features --firefox 140 --features +unregisteredthreads
      profctl features --firefox /usr/bin/firefox --json
    """
    remarks = output.ShownRemarks()
    named_platform = None if platform is None else parse_platform(platform)
    if firefox is None:
        build = catalogue_build(named_platform or host_platform())
        remarks.note(
            f"This is Firefox {build.version}, the newest in the catalogue; see --firefox."
        )
    else:
        build = named_build(firefox, named_platform, remarks)
    lists = []
    if features is not None:
        lists = [FeatureList(PARSERS["features"](features, "--features"), "--features", True)]
    selected = select_features(lists, build, remarks)
    rows = [_row(feature, build, selected) for feature in build.features.values()]
    result = {
        "platform": str(build.platform),
        "firefox": build.version,
        "source": build.source,
        "selected": [row["name"] for row in rows if row["selected"]],
        "bitset": build.bitset(selected),
        "features": rows,
    }
    if as_json:
        output.print_json(result | remarks.as_json())
    else:
        _print(result)


def _row(feature: Feature, build: Build, selected: frozenset[str]) -> dict[str, Any]:
    reason = build.lacks(feature.name)
    in_sampler = feature.sampler and build.platform.has_sampler
    return {
        "name": feature.name,
        "bit": build.bits.get(feature.name),
        "available": reason is None,
        "reason": reason,
        "selected": feature.name in selected,
        "sampler": in_sampler and (feature.name != "stackwalk" or build.platform.sampler_walks),
        "records_nothing": feature.nightly_only and not build.is_nightly,
        "summary": feature.summary,
        "cost": feature.cost,
        "implies": feature.implies,
        "cancels": feature.cancels,
    }


def _print(result: dict[str, Any]) -> None:
    output.print_line(f"Firefox {result['firefox']} on {result['platform']}")
    output.print_table(
        ("  feature", "bit", "Firefox", "sampler", "cost", "what"),
        [
            (
                f"{'*' if row['selected'] else ' '} {row['name']}",
                "-" if row["bit"] is None else row["bit"],
                "yes" if row["available"] else "no",
                "yes" if row["sampler"] else "-",
                row["cost"],
                row["reason"] or _explanation(row),
            )
            for row in result["features"]
        ],
        right=("bit",),
        gap=1,
    )
    output.print_line()
    selected = ("* selected:", ", ".join(result["selected"]) or "none")
    bitset = ("  bitset:", f"{result['bitset']} ({result['bitset']:#x})")
    output.print_table(("", ""), [selected, bitset], gap=1)


def _explanation(row: dict[str, Any]) -> str:
    parts = [f"{key} {', '.join(row[key])}" for key in ("implies", "cancels") if row[key]]
    if row["records_nothing"]:
        parts.append("Nightly only")
    return "; ".join([row["summary"], *parts])
