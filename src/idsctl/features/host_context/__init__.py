"""Host context: features of a flow that count what its hosts did in the minutes before it ended.

- `counter_table`: the hash table of counts per host, port and service (`CounterTable`).
- `events`: a flow reduced to its end, hosts and service (`EVENT`, `events_of`).
- `history`: what is kept between cron runs (`ContextHistory`, `ContextEstimates`).
- `reorder_buffer`: where a capture's flows wait for their context (`ReorderBuffer`).
- `sorter`: putting flows in order of their end (`EventTimeSorter`, `PendingBatch`).
- `windows`: the sliding windows that compute the features (`SlidingWindows`).
"""
