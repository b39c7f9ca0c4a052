"""Turning a command's function, with its shared option groups, into one that Typer takes."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Annotated, Any

import typer

from wsitools.cli import console

CLOSED_PIPE = 141
"""The status of any Unix tool whose reader has gone."""
_Verbose = Annotated[
    bool, typer.Option("-v", "--verbose", help="Log each input.", rich_help_panel="Running")
]


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]


def _flattened(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return [
        leaf
        for parameter in _parameters(function)
        for leaf in (
            _flattened(parameter.annotation)  # type: ignore[arg-type]
            if is_dataclass(parameter.annotation)
            else [parameter]
        )
    ]


def _call(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    arguments = {
        p.name: _call(p.annotation, values) if is_dataclass(p.annotation) else values[p.name]  # type: ignore[arg-type]
        for p in _parameters(function)
    }
    return function(**arguments)


def for_typer(function: Callable[..., None], program: str) -> Callable[..., None]:
    """A parameter that is a dataclass becomes its fields, and `-v` is added."""

    def command(verbose: bool, **values: Any) -> None:
        console.start(program, verbose)
        try:
            _call(function, values)
        except BrokenPipeError:
            raise typer.Exit(CLOSED_PIPE) from None

    verbose = inspect.Parameter(
        "verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_Verbose
    )
    parameters = [*_flattened(function), verbose]
    command.__doc__ = function.__doc__
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
