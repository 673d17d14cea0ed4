"""The arguments and options that several subcommands share."""

from collections.abc import Callable, Collection
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any

import typer

from idsctl.flows.origin import Profile

_READING, _RUNNING = "Labels", "Running"


def one_of(flag: str, names: Collection[str], help: str) -> Any:
    """An option whose choices come from a registry."""

    def choose(name: str) -> str:
        if name not in names:
            raise typer.BadParameter(f"'{name}' is not one of {', '.join(names)}")
        return name

    return typer.Option(
        flag, parser=choose, metavar="|".join(names), autocompletion=lambda: [*names], help=help
    )


def share(text: str | float) -> float:
    """A number from 0 up to 1, or a percentage."""
    written = str(text).strip()
    value = float(written.removesuffix("%")) / (100 if written.endswith("%") else 1)
    if not 0 <= value < 1:
        raise typer.BadParameter(f"{written} is not a share below 1, such as 0.01 or 1%")
    return value


def seconds(text: str | float) -> float:
    value = float(str(text).removesuffix("s"))
    if not 0 <= value <= 86_400:
        raise typer.BadParameter(f"{text} is not a number of seconds from 0 to 86,400")
    return value


def checked(read: Callable[[list[str]], object], complaint: str) -> Callable[[str], str]:
    """The parser of a repeatable option, whose texts `read` is to take all together later."""

    def check(text: str) -> str:
        try:
            read([text])
        except ValueError as error:
            raise typer.BadParameter(f"'{text}' {complaint}") from error
        return text

    return check


def blocks(help: str, **more: Any) -> Any:
    """An option for addresses and CIDR blocks, which `networks` then reads."""
    parser = checked(networks, "is neither an address nor a CIDR block")
    return typer.Option(parser=parser, metavar="CIDR", help=f"{help} Repeatable.", **more)


def networks(texts: list[str] | None) -> list[IPv4Network | IPv6Network]:
    """Each text may list several, with commas between them."""
    return [ip_network(each.strip(), strict=False) for t in texts or [] for each in t.split(",")]


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def output(default: str) -> Any:
    help = f"Where to write it. Default: {default}."
    return typer.Option("--output", "-o", metavar="FILE", help=help, show_default=False)


Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT",
        help="Captures, sensor logs, tables, prepared flows, directories, or - for stdin.",
    ),
]
Rules = Annotated[
    Path | None,
    typer.Option(
        "--labels",
        metavar="RULES.csv",
        help="Label flows by rules: start, end, attacker, victim, port, protocol, class.",
        rich_help_panel=_READING,
    ),
]
Label = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Give every flow this class.", rich_help_panel=_READING),
]
LabelColumn = Annotated[
    str | None,
    typer.Option(metavar="COL", help="The column that holds the class.", rich_help_panel=_READING),
]
Benign = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="A class that is normal traffic. Repeatable.", rich_help_panel=_READING
    ),
]
Timezone = Annotated[
    str | None,
    typer.Option(
        metavar="ZONE", help="That of a table's times, if they have none: Europe/Oslo, +01:00."
    ),
]
Metering = Annotated[
    Profile | None,
    typer.Option(
        "--profile",
        help="How to cut captures into flows. Default: standard.",
        show_default=False,
    ),
]
Packets = Annotated[
    int, typer.Option(min=0, max=100, metavar="N", help="Keep the first N packets of each flow.")
]
Context = Annotated[
    bool | None,
    typer.Option(
        "--context/--no-context",
        help="Add what each flow's hosts did before it. Default: for captures and sensor logs.",
        show_default=False,
    ),
]
Subnets = Annotated[
    str | None,
    typer.Option(
        "--partition", metavar="FILE", help="Work for each controller of this subnets artifact."
    ),
]
FailOnAttack = Annotated[
    bool, typer.Option("--fail-on-attack", help="Exit with 3 if any flow is an attack.")
]
Seed = Annotated[
    int,
    typer.Option(
        min=0, max=2**31, metavar="N", help="Seed of all random choices.", rich_help_panel=_RUNNING
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "-j",
        min=1,
        max=1024,
        metavar="N",
        help="Threads to work with. Default: one for each core.",
        rich_help_panel=_RUNNING,
    ),
]
Cluster = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Spread the work over a trusted Dask cluster, by its scheduler's address.",
        rich_help_panel=_RUNNING,
    ),
]
Quiet = Annotated[
    bool,
    typer.Option(
        "--quiet", "-q", help="Print nothing unless something is wrong.", rich_help_panel=_RUNNING
    ),
]
Json = Annotated[
    bool,
    typer.Option("--json", help="Print the run's summary as JSON.", rich_help_panel=_RUNNING),
]
