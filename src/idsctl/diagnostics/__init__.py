"""What a run has to say beside its result.

- `stats`: the count of every packet and row as used or skipped (`RunStats`).
- `warnings`: typed reasons to doubt a result (`ResultWarning`, `WarningType`).
- `progress`: how long work reports how far it is (`Progress`).
"""
