"""Declaring options, alone and in groups that several commands share."""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

import typer


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def listed_names(given: Sequence[str] | None) -> list[str]:
    """["a,b", "c"] -> ["a", "b", "c"]."""
    return [name.strip() for text in given or () for name in text.split(",")]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it: a parameter that is a dataclass becomes one option for each field."""
    parameters: list[Parameter] = []
    groups = {}
    for parameter in signature(command).parameters.values():
        if is_dataclass(group := parameter.annotation) and isinstance(group, type):
            groups[parameter.name] = group
            parameters += signature(group).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def flat(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    flat.__signature__ = Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters])  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in parameters}
    return flat
