"""Typer's parameters, derived from the declarations in the API's signatures."""

from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any

import typer

from idsctl.api.options import Argument, Option
from idsctl.errors import UsageError, flag_of


def parameter(name: str, declared: Argument | Option, default: Any) -> Parameter:
    """Return the parameter from which Typer makes an argument or an option."""
    if isinstance(declared, Argument):
        kind: Any = list[str]
        info = typer.Argument(metavar=declared.metavar, help=declared.help)
    else:
        kind, info = (
            list[str] if declared.repeats else declared.type,
            _option(name, declared, default),
        )
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info]
    )


def _option(name: str, option: Option, default: Any) -> Any:
    flag, choices = flag_of(name), [*map(str, option.choices)]
    has_three_values = option.type is bool and default is None
    return typer.Option(
        f"{flag}/--no-{flag[2:]}" if has_three_values else flag,
        *filter(None, [option.short]),
        help=f"{option.help} Repeatable." if option.repeats else option.help,
        metavar="|".join(choices) or option.metavar,
        min=option.least,
        max=option.most,
        parser=_parser(option) if option.parse or choices else None,
        autocompletion=(lambda: choices) if choices else None,
        show_default=default is not None,
        rich_help_panel=option.section,
    )


def _parser(option: Option) -> Callable[[str], Any]:
    """Check a value as it is parsed, so that the error can say if it came from the environment."""

    def parse(text: str) -> Any:
        if not text and option.metavar in ("FILE", "MODEL"):  # As from an unset shell variable.
            return None
        try:
            value = option.convert(text)
        except (ValueError, UsageError) as error:
            raise typer.BadParameter(str(error)) from error
        return value if isinstance(value, float) else text

    return parse
