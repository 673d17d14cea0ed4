"""A subcommand, whose options come in sections and may come from the environment.

IDSCTL_DETECT_MODEL is for one command, and IDSCTL_QUIET for all.
"""

import os
from copy import copy
from typing import Any

from typer import BadParameter
from typer.core import TyperCommand, TyperOption

_NEVER_SHARED = {"output", "predictions"}
"""One command would write over another's file."""
_OF_ANOTHER_MEANING = {("train", "model")}


class Command(TyperCommand):
    """A subcommand whose options may come from the environment."""

    def __init__(self, name: str, **settings: Any) -> None:
        super().__init__(name, **settings)
        for option in self.params:
            if isinstance(option, TyperOption):
                own = str(option.name)
                is_shared = own not in _NEVER_SHARED and (name, own) not in _OF_ANOTHER_MEANING
                names = [f"{name}_{own}", *[own] * is_shared]
                option.envvar = [f"IDSCTL_{each.upper()}" for each in names]
                option.show_envvar = False
                option.metavar = " " if option.is_flag else option.metavar  # Rather than <bool>.

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the options in their sections, without the cost of importing rich."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for each in self.get_params(ctx):
            if not isinstance(each, TyperOption):
                sections["Arguments"] = [(str(each.metavar), getattr(each, "help", ""))]
            elif record := each.get_help_record(ctx):
                sections.setdefault(each.rich_help_panel or "Options", []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments and variables, and refuse two values for one option."""
        typed = self._every_value(ctx, args)
        try:
            rest = super().parse_args(ctx, args)
        except BadParameter as error:  # Say where a value that nobody typed has come from.
            option = error.param
            source = option and ctx.get_parameter_source(option.name)
            if option and source and source.name == "ENVIRONMENT":
                error.param_hint = next(filter(os.environ.get, option.envvar or ()))
            raise
        for each in (each for each in self.params if isinstance(each, TyperOption)):
            values = typed.get(str(each.name), [])
            if each.multiple:
                ctx.params[each.name] = _with_variables(ctx, each, values)
            elif isinstance(ctx.params.get(each.name), int | float):
                continue  # Nobody expects two numbers to hold, and scripts override their own so.
            elif len(different := [*dict.fromkeys(values)]) > 1:
                given = " and ".join(different)
                raise BadParameter(f"it takes one value, but was given {given}", ctx, each)
        return rest

    def _every_value(self, ctx: Any, args: list[str]) -> dict[str, Any]:
        """All that was typed for each option. Of several values, Typer would keep the last."""
        repeatable = copy(self)
        repeatable.params = [*map(copy, self.params)]
        for each in repeatable.params:
            each.multiple = isinstance(each, TyperOption)
        return repeatable.make_parser(ctx).parse_args([*args])[0]


def _with_variables(ctx: Any, option: TyperOption, typed: list[str]) -> Any:
    """A repeatable option has the values of its variables, and then those that were typed."""
    values: list[str] = []
    for variable in option.envvar or ():
        try:
            values += option.process_value(ctx, os.environ.get(variable, "").split()) or []
        except BadParameter as error:
            error.ctx, error.param_hint = ctx, variable
            raise
    return option.process_value(ctx, values + typed) if values else ctx.params[option.name]
