"""Wrapper feature selection: a metaheuristic searches for the features that a small forest needs.

- `black_hole_optimization`: Black Hole Optimization (`search`).
- `fitness`: the objective that the searches minimise (`Fitness`).
- `harmony_search`: harmony search (`search`).
- `proxy_forest`: the fast decision trees inside the fitness (`fit_predict`).
- `registry`: the search methods and their options (`METHODS`, `SearchSettings`).
- `result`: the features artifact (`Selection`, `SearchResult`).
- `search`: running one search, or one for each controller (`select_features`).
"""
