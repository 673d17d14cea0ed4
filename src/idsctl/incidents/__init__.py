"""From flagged flows and detectors' findings to the few incidents that they amount to.

- `aggregation`: flagged flows counted in groups, and folded into incidents (`Alerts`, `fold`).
- `allowlist`: the operator's `--allow` rules (`AllowRule`, `AllowList`).
- `explanations`: a model's reasons in plain words (`explain`).
- `incident`: what a report says of an incident and of a host (`Incident`, `Host`).
- `metadata`: the commonest values of each metadata column in each incident (`MetadataCounts`).
- `ranking`: the most serious incidents and the most involved hosts (`rank`, `finding_incident`).
- `wireshark`: the display filter that finds an incident's packets (`display_filter`).
"""
