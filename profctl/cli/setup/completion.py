"""profctl completion"""

from pathlib import Path
from typing import Annotated

import typer

from profctl.cli import options, output
from profctl.errors import BadInput
from profctl.resources import data_path

_SCRIPTS = {
    "bash": "profctl.bash",
    "zsh": "_profctl",
    "fish": "profctl.fish",
    "powershell": "profctl.ps1",
}


def command(
    shell: Annotated[str, typer.Argument(metavar="|".join(_SCRIPTS))],
    as_json: options.Json = False,
) -> None:
    """Print the Tab completion script for a shell.

    \b
    Examples:
      source <(profctl completion bash)
      source <(profctl completion zsh)
      profctl completion fish > ~/.config/fish/completions/profctl.fish
      profctl completion powershell | Out-String | Invoke-Expression
    """
    name = _SCRIPTS.get(shell.lower().replace("pwsh", "powershell"))
    if name is None:
        raise BadInput(
            f"There is no completion for '{shell}'.", f"Choose from {', '.join(_SCRIPTS)}."
        )
    script = Path(data_path("completions", name)).read_text()
    if as_json:
        output.print_json({"shell": shell.lower(), "script": script})
    else:
        print(script, end="")
