"""`--setup FILE`: a command's options, and its stems' settings, in TOML."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from rtbss.cli.common import PATH, ChannelList
from rtbss.errors import InputError
from rtbss.limits import MAX_SOURCES

if TYPE_CHECKING:
    from rtbss.devices.controls import Which

Fields = dict[str, Any]  # of a `Strip`

LARGEST_BYTES = 2**20
TABLES = "stems", "background"
STRIP_KEYS = {"name": "name", "gain": "gain_db", "solo": "soloed", "mute": "muted"}  # and their fields in `Strip`
# Given on the command line, each of these also wins over the file's other ways to say the same.
DISPLACES = {
    "device": ("input_device", "output_device"),
    "input_device": ("file",),
    "file": ("input_device", "reconnect"),
    "max_sources": ("sources",),
    "filters": ("profile", "save_profile"),
    "profile": ("filters",),
    "debleed": ("sources",),
    "no_debleed": ("reduction_db",),
}


def _load(ctx: click.Context, _option: click.Parameter, path: Path | None) -> "dict[Which, Fields]":
    """Make the file's options the command's defaults, and return its strips."""
    if path is None:
        return {}
    from rtbss.storage.failures import naming

    with naming(str(path)):
        setup = _read(path)
        strips = _strips(setup.pop("stems", {}), setup.pop("background", {}))
        ctx.default_map = _defaults(ctx, setup, path.parent)
    return strips


setup_option = click.option(
    "--setup",
    "strips",
    type=PATH,
    metavar="FILE",
    is_eager=True,
    callback=_load,
    help="Take options, and the stems' names, gains, solos and mutes, from a TOML file. The command line wins.",
)


def typed(*names: str) -> list[str]:
    """Those of the present command's options that stand on its command line."""
    source = click.get_current_context().get_parameter_source
    return [name for name in names if source(name) == ParameterSource.COMMANDLINE]


def without_displaced(options: dict[str, Any]) -> dict[str, Any]:
    """The options of the present command, less those of its setup file that would defeat the command line."""
    source = click.get_current_context().get_parameter_source
    given = [f"no_{name}" if options[name] is False else name for name in typed(*options)]
    others = (other for name in given for other in DISPLACES.get(name, ()))
    return options | {other: None for other in others if source(other) == ParameterSource.DEFAULT_MAP}


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        data = file.read(LARGEST_BYTES + 1)
    if len(data) > LARGEST_BYTES:
        raise InputError("too large for a setup file")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError("not UTF-8 text, which TOML must be; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"not valid TOML: {error}. Text needs plain quotes, and a Windows path 'single' ones"
        ) from error


def _defaults(ctx: click.Context, setup: dict[str, Any], folder: Path) -> dict[str, Any]:
    known = {
        spelling.removeprefix("--"): (option, spelling in option.secondary_opts)
        for option in ctx.command.params
        for spelling in (*option.opts, *option.secondary_opts)
        if not option.is_eager
    }
    defaults: dict[str, Any] = {}
    for key, value in setup.items():
        if (spelling := key.replace("_", "-")) not in known:
            raise _unknown(key, [*known, *TABLES], f"rtbss {ctx.command.name}")
        option, negated = known[spelling]
        assert isinstance(option, click.Option) and option.name
        if option.name in defaults:
            raise InputError(f"{key} is given twice, in two spellings")
        try:
            if option.is_flag:
                defaults[option.name] = _truth(key, value) != negated
            else:
                defaults[option.name] = option.type_cast_value(ctx, _as_typed(key, value, option, folder))
        except click.BadParameter as error:
            raise InputError(f"{key}: {error.message}") from error
    return defaults


def _as_typed(key: str, value: Any, option: click.Option, folder: Path) -> Any:
    """As text, so that the command line's own checks apply: click would take 2.5 or true for a whole number."""
    several = option.multiple or isinstance(option.type, ChannelList)
    words = []
    for part in value if several and isinstance(value, list) else [value]:
        if isinstance(part, bool) or not isinstance(part, str | int | float) or part == "":
            raise InputError(f"{key} takes {'a list, ' * several}a number or text in quotes, unlike {part!r}")
        if re.search("[\x00-\x1f]", word := str(part)):
            raise InputError(f"{key} has a backslash that TOML took for a control code; use 'single' quotes")
        words.append(_beside(folder, word) if isinstance(option.type, click.Path) else word)
    return words if option.multiple else ",".join(words)


def _beside(folder: Path, path: str) -> str:
    return str(Path.home() / path[2:] if path[:2] in ("~", "~/", "~\\") else folder / path)


def _strips(stems: Any, background: Any) -> "dict[Which, Fields]":
    numbers = [str(number) for number in range(1, MAX_SOURCES + 1)]
    if not isinstance(stems, dict) or not set(stems) <= set(numbers):
        raise InputError(f"each stem has a table of its own, from [stems.1] to [stems.{MAX_SOURCES}]")
    strips: dict[Which, Fields] = {int(number) - 1: _strip(f"stems.{number}", stems[number]) for number in stems}
    return strips | {"background": _strip("background", background)}


def _strip(title: str, table: Any) -> Fields:
    from rtbss.devices.controls import Strip
    from rtbss.storage.failures import naming

    if not isinstance(table, dict):
        raise InputError(f"{title} must be a table: a line [{title}], and under it gain, solo or mute")
    keys = [key for key in STRIP_KEYS if (title, key) != ("background", "name")]
    with naming(f"[{title}]"):
        for key, value in table.items():
            if key not in keys:
                raise _unknown(key, keys, "this table", ". Options go above the first table")
            if key in ("solo", "mute"):
                _truth(key, value)
        fields = {STRIP_KEYS[key]: value for key, value in table.items()}
        Strip(**fields)  # which checks them
    return fields


def _truth(key: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{key} is true or false, without quotes, unlike {value!r}")
    return value


def _unknown(key: str, known: Iterable[str], owner: str, otherwise: str = "") -> InputError:
    close = difflib.get_close_matches(key.lower(), known, 1)
    return InputError(f"{key!r} is not a key of {owner}{f'. Did you mean {close[0]!r}?' if close else otherwise}")
