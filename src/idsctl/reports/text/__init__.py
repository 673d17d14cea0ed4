"""Reports and the commands' summaries in words. The HTML page uses the same sentences.

- `artifacts`: flows and subnets, and the choice of words by kind of artifact (`describe`).
- `evaluation`: results against labels (`describe_evaluation`).
- `features`: a feature selection, and excluded columns (`describe_selection`).
- `formatting`: numbers, sizes, times and tables (`Table`, `typeset`).
- `incidents`: the list of incidents (`describe_incidents`).
- `models`: how a model was trained, and how well it did (`describe_model`).
- `report`: the text format, and what a run read and found (`render`, `describe_outcome`).
- `votes`: how the controllers voted (`describe_voters`).
"""
