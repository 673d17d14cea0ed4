"""What the user asked a report for."""

from dataclasses import dataclass, field, fields

from idsctl.errors import UsageError
from idsctl.firewall.policy import Policy
from idsctl.incidents.allowlist import AllowRule
from idsctl.reports.registry import FORMATS


@dataclass(frozen=True)
class ReportOptions:
    """The settings of a report. Raises UsageError if a format cannot meet the policy."""

    formats: tuple[str, ...] = ("json",)
    """The formats that will be rendered. Input is read once, so they must be known beforehand."""
    top: int | None = None
    """The incidents to list, or None for the format's default."""
    allow: list[AllowRule] = field(default_factory=list)
    policy: Policy = field(default_factory=Policy)

    def __post_init__(self) -> None:
        for seconds, owner in filter(None, (FORMATS[it].longest_expiry for it in self.formats)):
            if self.policy.expire > seconds:
                raise UsageError(f"--expire can be {seconds:,} at most for {owner}")

    @property
    def incidents_kept(self) -> int:
        """How many incidents a summary is to hold. With 0, verdicts are not summarised."""
        default = max(FORMATS[name].top for name in self.formats)
        return (self.top or default) if default else 0


def inapplicable_options(formats: tuple[str, ...]) -> list[str]:
    """Name the options, among `top` and the fields of `Policy`, that none of the formats uses."""
    used = {option for name in formats for option in FORMATS[name].options}
    unused = [each.name for each in fields(Policy) if each.name not in used]
    return unused if any(FORMATS[name].top for name in formats) else [*unused, "top"]
