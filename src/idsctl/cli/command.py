"""A subcommand, whose options come in sections and may come from the environment.

IDSCTL_DETECT_MODEL is for one command, and IDSCTL_QUIET for all.
"""

import os
from typing import Any

from typer import BadParameter
from typer.core import TyperCommand, TyperOption

_NEVER_SHARED = {"output", "predictions"}
"""One command would write over another's file."""
_OF_ANOTHER_MEANING = {("train", "model")}


class Command(TyperCommand):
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
        try:
            return super().parse_args(ctx, args)
        except BadParameter as error:  # Say where a value that nobody typed has come from.
            option = error.param
            source = option and ctx.get_parameter_source(option.name)
            if option and source and source.name == "ENVIRONMENT":
                error.param_hint = next(filter(os.environ.get, option.envvar or ()))
            raise
