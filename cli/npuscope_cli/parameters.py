"""What holds for every option and argument of every command."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import typer

from npuscope.environment import refuse_empty_security_file


def apply_common_rules(command: Any) -> None:
    """Every option `--some-name` can also be given as NPUSCOPE_SOME_NAME, and no value is one given by accident."""
    for child in getattr(command, "commands", {}).values():
        for parameter in child.params:
            if parameter.param_type_name == "option" and not parameter.envvar:
                parameter.envvar = "NPUSCOPE_" + max(parameter.opts, key=len).lstrip("-").replace("-", "_").upper()
            # A callback would come too late: by then an empty path has become the current folder.
            parameter.process_value = partial(_checked, parameter, parameter.process_value)
        apply_common_rules(child)


def _checked(parameter: Any, convert: Callable[[Any, Any], Any], context: Any, given: Any) -> Any:
    converted = convert(context, given)
    if converted is None and parameter.envvar:
        # Typer takes an empty variable for one that is not set.
        refuse_empty_security_file(parameter.envvar.removeprefix("NPUSCOPE_"))
    texts = [text for text in _each(given) if isinstance(text, str)]
    is_path = any(isinstance(value, Path) for value in _each(converted))
    if "" in texts and (is_path or parameter.metavar == "HOST:PORT"):
        raise typer.BadParameter("it is empty, as when a shell variable is not set")
    # Only a file's name may be other bytes, and `compare` takes one as text.
    if not is_path and not all(_is_utf8(text) or os.path.lexists(text) for text in texts):
        raise typer.BadParameter("it is not UTF-8")
    return converted


def _each(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_utf8(text: str) -> bool:
    return text.encode(errors="replace").decode() == text
