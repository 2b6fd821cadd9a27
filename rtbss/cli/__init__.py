"""The command line. Modules here import anything heavy inside their command, so that --help is quick."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from rtbss.cli.common import LIST_OPTIONS, printable
from rtbss.errors import InputError

# Each is the function of that name in the module of that name.
COMMANDS = ("demo", "separate", "edit", "debleed", "live", "node", "stream", "devices", "calibrate")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"rtbss.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def main(self, *args: Any, **options: Any) -> Any:
        # Standard error does this already. A name that the console's code page lacks must not end a run.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*args, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _repeat_list_options(args))

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and turn whatever the user can put right into one line."""
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            refusal = click.ClickException(printable(error.format_message()))
            refusal.exit_code = error.exit_code  # type: ignore[misc]
            raise refusal from error
        except BrokenPipeError:
            raise  # click leaves quietly, as a filter should
        except (InputError, OSError) as error:
            from rtbss.storage.failures import describe

            raise click.ClickException(printable(describe(error))) from error


def _repeat_list_options(args: list[str]) -> list[str]:
    """Spell ``--mics A B`` as ``--mics A --mics B``: click has no option with any number of values."""
    spelled: list[str] = []
    for position, arg in enumerate(args):
        if arg == "--":
            return spelled + args[position:]
        if not arg.startswith("-") and len(spelled) >= 2 and spelled[-2] in LIST_OPTIONS:
            spelled.append(spelled[-2])
        spelled.append(arg)
    return spelled


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="rtbss")
def main() -> None:
    """Two or more microphones in, one stem per source out."""
