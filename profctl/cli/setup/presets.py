"""profctl presets"""

from typing import Annotated, Any

import typer

from profctl.cli import options, output
from profctl.cli.groups import SettingFlags
from profctl.errors import BadInput, BadInputs
from profctl.settings import config, saved_presets
from profctl.settings.units import format_bytes

app = typer.Typer(
    help="""List, show, save and delete presets.

    \b
    Examples:
      profctl presets list
      profctl presets save telemetry --threads glean --interval 500us
      profctl start --preset telemetry
    """,
)

Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.callback(invoke_without_command=True)
def _default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_presets()


@app.command("list")
def list_presets(as_json: options.Json = False) -> None:
    """List the built-in presets, your own and the project's."""
    remarks = output.ShownRemarks()
    rows = []
    for preset in config.presets(config.config_files()).values():
        try:
            description = preset.layer().description
        except BadInput as error:
            remarks.warn(str(error))
            description = ""
        rows.append({"name": preset.name, "source": preset.source, "description": description})
    if as_json:
        output.print_json({"presets": rows} | remarks.as_json())
    else:
        output.print_table(("preset", "from", "what for"), [tuple(row.values()) for row in rows])


@app.command()
def show(name: Name, as_json: options.Json = False) -> None:
    """Show a preset's settings."""
    preset = config.find_preset(name, config.config_files())
    layer = preset.layer()
    problems: list[BadInput] = []
    values = layer.parse(problems, config.PRESET_KEYS)
    saved_presets.check_feature_names(layer, values, problems)
    if problems:
        raise BadInputs(problems)
    about = {"name": preset.name, "source": preset.source, "description": layer.description}
    if as_json:
        renamed = {"interval": "interval_ms", "buffer": "buffer_bytes"}
        output.print_json(about | {"settings": {renamed.get(k, k): v for k, v in values.items()}})
    else:
        rows = [*about.items(), *((key, _shown(key, value)) for key, value in values.items())]
        output.print_table(("", ""), [row for row in rows if row[1]])


def _shown(key: str, value: Any) -> str:
    if key == "buffer":
        return format_bytes(value)
    if key == "interval":
        return f"{value:g} ms"
    return ", ".join(value) if isinstance(value, tuple) else str(value)


@app.command()
@options.expand_groups
def save(
    *,
    name: Name,
    settings: SettingFlags,
    description: Annotated[str, typer.Option(metavar="TEXT", help="What it is for.")] = "",
    force: Annotated[
        bool, typer.Option("--force", help="Replace your preset of that name.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Save these settings as a preset of your own."""
    remarks = output.ShownRemarks()
    path = saved_presets.save(name, settings.layer(), description, force, remarks)
    result = {"name": path.stem, "path": path} | remarks.as_json()
    output.print_result(as_json, result, f"Saved {path}")


@app.command()
def delete(name: Name, as_json: options.Json = False) -> None:
    """Delete a preset of your own."""
    path = saved_presets.delete(name)
    output.print_result(as_json, {"name": path.stem, "path": path}, f"Deleted {path}")
