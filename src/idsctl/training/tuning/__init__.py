"""Hyperparameter tuning within a budget of trials or time.

- `fish_swarm`: the artificial fish swarm algorithm, for one objective (`search`).
- `nsga2`: NSGA-II, for error and cost at once (`search`, `pareto_set`, `knee`).
- `search`: running the trials that either proposes (`tune`).
"""
