"""Firewall rules from verdicts: `gather_evidence`, then `build_rules`, then a renderer.

- `comments`: the comments in a file of rules (`preamble`, `heading`, `withheld`).
- `evidence`: flagged and benign flows, counted by attacker, victim and service (`gather_evidence`).
- `nftables`: rules as a script for `nft -f` (`render`).
- `ovs`: rules as flows for `ovs-ofctl add-flows` (`render`).
- `policy`: the operator's settings and the rules that result (`Policy`, `FirewallRule`, `RuleSet`).
- `rules`: which rules are safe to make, and why others are withheld (`build_rules`).
"""
