"""What the scripts share: flags from a settings dataclass, and errors without tracebacks."""

import itertools
import re
import shlex
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_origin, get_type_hints

import tyro

from othello.support.config import Settings
from othello.support.errors import Interrupted, OthelloError, is_out_of_memory
from othello.support.help import print_help

S = TypeVar("S", bound=Settings)
_Field = tuple[str, Any, Any]
"""A field as `make_dataclass` takes it: the name, the type and a `dataclasses.field`."""
_SIGNAL_EXIT_BASE = 128
"""By shell convention, a process that a signal ends exits with 128 + the signal's number."""


def shell_command(words: Sequence[str]) -> str:
    """Join the words of a command, quoted for a POSIX shell, or on Windows for PowerShell."""
    if sys.platform != "win32":
        return shlex.join(words)
    command = " ".join(_quote_for_powershell(word) for word in words)
    if command.startswith("'"):
        return f"& {command}"  # PowerShell runs a quoted program name only after &
    return command


def parse_flags(
    settings: type[Settings], argv: Sequence[str] | None, command: str | None = None
) -> dict[str, Any]:
    """Parse the command line, and return only the typed flags, as keywords for `settings.load`.

    `argv` is `sys.argv[1:]` by default. `command` is the subcommand to show in the usage line.
    """
    if argv is None:
        argv = sys.argv[1:]
    argv = _normalised(argv, settings)
    flags = _flags_dataclass(settings)
    program = " ".join(filter(None, [Path(sys.argv[0]).name, command]))
    if {"-h", "--help"} & set(argv):
        print_help(flags, _first_values(argv), program, str(settings.__doc__))
    parsed: Any = tyro.cli(flags, args=argv, prog=program, use_underscores=True)
    typed_names = {_flag_name(word) for word in argv}
    values = {}
    for flag in fields(flags):
        if flag.name in typed_names or f"no_{flag.name}" in typed_names:
            values[flag.name] = getattr(parsed, flag.name)
    return values


def parse_command(commands: Mapping[str, type[S]], argv: Sequence[str] | None) -> S:
    """The settings of a script whose first argument names a subcommand."""
    if argv is None:
        argv = sys.argv[1:]
    command = argv[0] if argv else ""
    if command in commands:
        settings = commands[command]
        return settings.load(**parse_flags(settings, argv[1:], command))
    if command not in ("-h", "--help"):
        raise OthelloError(f"the first argument must be a command: {', '.join(commands)}")
    _print_commands(commands)
    raise SystemExit(0)


@contextmanager
def clean_exit() -> Iterator[None]:
    """Turn a user's mistake or a signal into one message on stderr and an exit status."""

    def terminate(number: int, frame: object) -> None:
        raise Interrupted("Terminated.", number)  # unwinds, so that partial output is removed

    previous_handler = None
    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        previous_handler = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except OthelloError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.filename:
            sys.exit(f"error: {error.filename}: {error.strerror}")
        sys.exit(f"error: {error}")
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        first_line = str(error).split("\n")[0]
        sys.exit(f"error: out of memory. Ask for smaller sizes. {first_line}")
    except KeyboardInterrupt as stop:
        print(str(stop) or "Interrupted.", file=sys.stderr)
        signal_number = stop.signal if isinstance(stop, Interrupted) else signal.SIGINT
        sys.exit(_SIGNAL_EXIT_BASE + signal_number)
    finally:
        if previous_handler is not None:
            signal.signal(signal.SIGTERM, previous_handler)


def _quote_for_powershell(word: str) -> str:
    if re.fullmatch(r"-+\w+|[\w./\\:]+", word):  # a flag, or a plain name or path
        return word
    # A single quote is escaped by doubling it. PowerShell counts the curly ones too.
    escaped = re.sub("(['\u2018-\u201b])", r"\1\1", word)
    return f"'{escaped}'"


def _print_commands(commands: Mapping[str, type[Settings]]) -> None:
    script = Path(sys.argv[0]).name
    choices = "{" + ",".join(commands) + "}"
    print(f"usage: {script} {choices} [--help] [flags]\n")
    for name, settings in commands.items():
        summary = str(settings.__doc__).splitlines()[0]
        print(f"  {name:<10} {summary}")


def _flags_dataclass(settings: type[Settings]) -> Any:
    """The dataclass that tyro parses: a subclass of `settings` that adds --preset and --config."""
    extras = []
    if settings.PRESETS:
        presets = Literal[tuple(settings.PRESETS)]  # type: ignore[valid-type]
        extras.append(_option("preset", presets, "A named set of settings to start from."))
    extras.append(_option("config", Path, "A TOML or JSON file of settings. Flags override it."))
    for name, kind in get_type_hints(settings).items():
        if kind == (bool | None):  # a switch that is decided for the user unless it is typed
            switch = Annotated[bool, tyro.conf.arg(help_behavior_hint="(default: auto)")]
            extras.append((name, switch, field(default=False)))
    # Values are checked once the layers are merged: alone, the flags may well be incomplete.
    unchecked = {"__post_init__": lambda self: None}
    return make_dataclass("Flags", extras, bases=(settings,), frozen=True, namespace=unchecked)


def _option(name: str, kind: Any, text: str) -> _Field:
    """The field for an optional flag, with `text` as its help."""
    return name, Annotated[kind | None, tyro.conf.arg(help=text)], field(default=None)


def _normalised(argv: Sequence[str], settings: type[Settings]) -> list[str]:
    """Rewrite the command line into the form that tyro needs.

    Each of `settings.BARE_FLAGS` that was typed without a value gets its value. The repeats of a
    list flag are joined into one, since tyro would keep only the last.
    """
    hints = get_type_hints(settings)
    list_flags = {name for name, kind in hints.items() if get_origin(kind) is tuple}

    # A group is a flag and its values. The first group holds any words before the first flag.
    group: list[str] = []
    groups = [group]
    group_of_flag: dict[str, list[str]] = {}
    for typed_word in argv:
        word = _spell_out_negation(typed_word, settings)
        name = _flag_name(word)
        if not name:
            group.append(word)
        elif name in list_flags:
            flag, *attached_value = word.split("=", 1)
            if name not in group_of_flag:
                group_of_flag[name] = [flag]
                groups.append(group_of_flag[name])
            group = group_of_flag[name]
            group.extend(attached_value)
        else:
            group = [word]
            group_of_flag[name] = group
            groups.append(group)

    for name, value in settings.BARE_FLAGS.items():
        group = group_of_flag.get(name, [])
        is_bare = len(group) == 1 and "=" not in group[0]
        if is_bare:
            group.append(value)
    return list(itertools.chain.from_iterable(groups))


def _first_values(argv: Sequence[str]) -> dict[str, str]:
    """The word that follows each flag, or its =."""
    words = [part for word in argv for part in word.split("=", 1)]
    return {
        _flag_name(flag): value for flag, value in itertools.pairwise(words) if _flag_name(flag)
    }


def _spell_out_negation(word: str, settings: type[Settings]) -> str:
    """Turn --no_x into --x=False, if a bare --x means True. Other words stay as they are."""
    name = _flag_name(word)
    positive = name.removeprefix("no_")
    if name.startswith("no_") and settings.BARE_FLAGS.get(positive) == "True":
        return f"--{positive}=False"
    return word


def _flag_name(word: str) -> str:
    """The setting that a flag names ("n_games" for --n-games=5), or "" for any other word."""
    if not word.startswith("--"):
        return ""
    flag = word.split("=")[0]
    return flag.removeprefix("--").replace("-", "_")
