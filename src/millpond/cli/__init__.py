"""The `millpond` command. Each command is a module with a function of its own name.

Those modules import the library inside that function, so that `--help` is instant.
"""

import importlib
import os
import sys

import typer

from millpond.cli.options import with_groups

COMMANDS: tuple[str, ...] = ("forecast", "fit", "predict", "backtest", "info", "export", "builder")
COMMANDS += ("summarize", "agree", "contribute", "merge")


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status. A mistake gives one line on stderr."""
    app = typer.Typer(help="Fast, self-tuning echo state networks.", add_completion=False, rich_markup_mode=None)
    for name in COMMANDS:
        app.command(name)(with_groups(getattr(importlib.import_module(f"millpond.cli.{name}"), name)))
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        return typer.main.get_command(app).main(arguments or ["--help"], "millpond", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        print("millpond:", *_explained(error).split(), file=sys.stderr)
        return getattr(error, "exit_code", 1)


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if hasattr(error, "format_message"):
        return f"{error.format_message()} See --help."
    return str(error) or type(error).__name__
