"""One command's absl flags: grouped help, and errors that suggest the right spelling."""

import contextlib
import difflib
import math
import shutil
import textwrap
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from absl import flags as absl_flags

from tf1train.errors import UserError

_Number = TypeVar("_Number", int, float)


class FlagError(UserError):
    """The command line is wrong."""


class Options(types.SimpleNamespace):
    """Flag values as attributes, with the positional `arguments` and the flags `given`."""

    arguments: list[str]
    given: set[str]


def numbers(options: Options, name: str, kind: Callable[[str], _Number]) -> list[_Number]:
    """The values of a list flag, none of them negative."""
    texts = getattr(options, name) or []
    with contextlib.suppress(ValueError):
        values = [kind(text) for text in texts]
        if all(0 <= value < math.inf for value in values):
            return values
    expected = "whole numbers" if kind is int else "numbers"
    raise FlagError(f"--{name} takes {expected} from 0 up, with commas, not {','.join(texts)}.")


def names_defined_by(define: Callable[["Flags"], None]) -> list[str]:
    flags = Flags()
    define(flags)
    return flags.names()


class Flags:
    """Defines flags under headings, apart from absl's global flags."""

    def __init__(self) -> None:
        self._values = absl_flags.FlagValues()
        self._values.set_gnu_getopt()
        self._groups: dict[str, list[str]] = {}
        self._heading = "Flags"
        self._arguments = ""

    def group(self, heading: str) -> None:
        """Lists the flags defined from here on under `heading`."""
        self._heading = heading

    def arguments(self, usage: str) -> None:
        """Allows positional arguments, shown in the help as `usage`."""
        self._arguments = usage

    def string(self, name: str, default: str | None, help: str) -> None:
        self._define(absl_flags.DEFINE_string, name, default, help)

    def boolean(self, name: str, default: bool | None, help: str) -> None:
        self._define(absl_flags.DEFINE_boolean, name, default, help)

    def strings(self, name: str, default: list[str] | None, help: str) -> None:
        """A list separated by commas."""
        self._define(absl_flags.DEFINE_list, name, default, help)

    def choice(self, name: str, default: str | None, choices: Sequence[str], help: str) -> None:
        self._define(absl_flags.DEFINE_enum, name, default, list(choices), help)

    def integer(
        self,
        name: str,
        default: int | None,
        help: str,
        *,
        minimum: int | None = None,
        maximum: int | None = None,
    ) -> None:
        self._define(absl_flags.DEFINE_integer, name, default, help, minimum, maximum)

    def number(
        self,
        name: str,
        default: float | None,
        help: str,
        *,
        minimum: float | None = None,
        maximum: float | None = None,
    ) -> None:
        self._define(absl_flags.DEFINE_float, name, default, help, minimum, maximum)

    def _define(self, define: Any, name: str, *arguments: Any) -> None:
        define(name, *arguments, flag_values=self._values)
        self._groups.setdefault(self._heading, []).append(name)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def names(self) -> list[str]:
        return [name for names in self._groups.values() for name in names]

    def parse(self, argv: Sequence[str]) -> Options:
        try:
            # A flag file from Windows begins with a byte-order mark.
            lines = [line.lstrip("\ufeff") for line in self._values.read_flags_from_files(argv)]
            kept = [line for line in lines if line in argv or line[:1] not in ("", "#")]
            arguments = self._values(["tf1train", *kept])[1:]
        except absl_flags.UnrecognizedFlagError as error:
            near = difflib.get_close_matches(error.flagname.replace("-", "_"), self.names(), n=1)
            advice = f"Did you mean --{near[0]}?" if near else "--help lists the flags."
            raise FlagError(f"Unknown flag --{error.flagname}. {advice}") from None
        except UnicodeDecodeError:
            raise FlagError("The --flagfile is not UTF-8 text. Save it in that encoding.") from None
        except absl_flags.Error as error:
            raise FlagError(str(error)) from None
        if arguments and not self._arguments:
            raise FlagError(f"Unexpected argument {arguments[0]!r}. Write flags as --name=value.")
        values = {name: self[name].value for name in self.names()}
        for name, value in values.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise FlagError(f"--{name} must be a finite number, not {value}.")
        given = {name for name in values if self[name].present}
        return Options(**values, arguments=arguments, given=given)

    def help(self, command: str, summary: str) -> str:
        width = min(shutil.get_terminal_size().columns, 100)
        lines = [f"usage: tf1train {command} [flags] {self._arguments}".rstrip(), "", summary]
        for heading, names in self._groups.items():
            lines += ["", f"{heading}:"]
            for name in names:
                lines += textwrap.wrap(
                    f"  --{name:<22} {_explain(self[name])}", width, subsequent_indent=" " * 27
                )
        return "\n".join([*lines, "", "--flagfile=FILE reads flags from a file, one a line."])


def _explain(flag: Any) -> str:
    text = flag.help
    if choices := getattr(flag.parser, "enum_values", None):
        # absl puts the choices first, as one long word that would be cut anywhere.
        text = f"One of {', '.join(choices)}. {text.partition('>: ')[2]}"
    if flag.default in (None, []) or flag.default is False:
        return text
    default = f"{flag.default:g}" if isinstance(flag.default, float) else flag.default
    return f"{text} Default: {','.join(default) if isinstance(default, list) else default}."
