"""What the scripts share: flags from a settings dataclass, and errors without tracebacks."""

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

S = TypeVar("S", bound=Settings)


def shell_command(words: Sequence[str]) -> str:
    """Quoted for a POSIX shell, or on Windows for PowerShell."""
    if sys.platform != "win32":
        return shlex.join(words)
    quoted = (
        x
        if re.fullmatch(r"-+\w+|[\w./\\:]+", x)
        else "'" + re.sub("(['\u2018-\u201b])", r"\1\1", x) + "'"
        for x in words
    )
    return re.sub("^'", "& '", " ".join(quoted))


def parse_flags(
    settings: type[Settings], argv: Sequence[str] | None, command: str | None = None
) -> dict[str, Any]:
    """The flags that were typed, and only those, as keywords for `settings.load`."""
    argv = _normalised(sys.argv[1:] if argv is None else argv, settings)
    extras = [_option("config", Path, "A TOML or JSON file of settings. Flags override it.")]
    if settings.PRESETS:
        presets = Literal[tuple(settings.PRESETS)]  # type: ignore[valid-type]
        extras.insert(0, _option("preset", presets, "A named set of settings to start from."))
    for name, kind in get_type_hints(settings).items():
        if kind == bool | None:  # a switch that is decided for the user unless it is typed
            switch = Annotated[bool, tyro.conf.arg(help_behavior_hint="(default: auto)")]
            extras.append((name, switch, field(default=False)))
    # Values are checked once the layers are merged: alone, the flags may well be incomplete.
    unchecked = {"__post_init__": lambda self: None}
    flags = make_dataclass("Flags", extras, bases=(settings,), frozen=True, namespace=unchecked)
    parsed: Any = tyro.cli(
        flags,
        args=argv,
        prog=" ".join(filter(None, [Path(sys.argv[0]).name, command])),
        description=settings.__doc__,
        use_underscores=True,
    )
    typed = set(map(_flag_name, argv))
    names = [each.name for each in fields(flags) if {each.name, f"no_{each.name}"} & typed]
    return {name: getattr(parsed, name) for name in names}


def parse_command(commands: Mapping[str, type[S]], argv: Sequence[str] | None) -> S:
    """The settings of a script whose first argument names a subcommand."""
    name, *rest = (sys.argv[1:] if argv is None else argv) or [""]
    if name in commands:
        return commands[name].load(**parse_flags(commands[name], rest, name))
    if name not in ("-h", "--help"):
        raise OthelloError(f"the first argument must be a command: {', '.join(commands)}")
    print(f"usage: {Path(sys.argv[0]).name} {{{','.join(commands)}}} [--help] [flags]\n")
    for name, settings in commands.items():
        print(f"  {name:<10} {str(settings.__doc__).splitlines()[0]}")
    raise SystemExit(0)


@contextmanager
def clean_exit() -> Iterator[None]:
    """Turn a user's mistake or a signal into one message on stderr and an exit status."""

    def terminate(number: int, frame: object) -> None:
        raise Interrupted("Terminated.", number)  # unwinds, so that partial output is removed

    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, terminate) if on_main_thread else None
    try:
        yield
    except OthelloError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(f"error: out of memory. Ask for smaller sizes. {str(error).split(chr(10))[0]}")
    except KeyboardInterrupt as stop:
        print(str(stop) or "Interrupted.", file=sys.stderr)
        sys.exit(128 + (stop.signal if isinstance(stop, Interrupted) else signal.SIGINT))
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)


def _normalised(argv: Sequence[str], settings: type[Settings]) -> list[str]:
    """Fill in bare flags, and join a repeated list flag, of which tyro would keep only the last."""
    lists = {name for name, kind in get_type_hints(settings).items() if get_origin(kind) is tuple}
    negated = {f"no_{name}" for name, value in settings.BARE_FLAGS.items() if value == "True"}
    groups: list[list[str]] = [[]]
    group, by_name = groups[0], dict[str, list[str]]()
    for word in argv:
        if _flag_name(word) in negated:
            word = f"--{_flag_name(word)[3:]}=False"
        if not (name := _flag_name(word)):
            group.append(word)
            continue
        if name not in lists or name not in by_name:
            by_name[name] = [word.split("=")[0] if name in lists else word]
            groups.append(by_name[name])
        group = by_name[name]
        group += word.split("=", 1)[1:] if name in lists else []
    for name, value in settings.BARE_FLAGS.items():
        if len(by_name.get(name, [])) == 1 and "=" not in by_name[name][0]:
            by_name[name].append(value)
    return [word for group in groups for word in group]


def _flag_name(word: str) -> str:
    return word[2:].split("=")[0].replace("-", "_") if word.startswith("--") else ""


def _option(name: str, kind: Any, text: str) -> tuple[str, Any, Any]:
    return name, Annotated[kind | None, tyro.conf.arg(help=text)], field(default=None)
