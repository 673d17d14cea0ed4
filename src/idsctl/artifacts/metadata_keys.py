"""The keys under which a table artifact keeps its metadata.

The schema holds the header and the details of the artifact's kind. The run's statistics are known
only at the end, so they go in Parquet's footer, or on an empty batch that closes a stream. Other
empty batches carry a live stream's watermark, and its warnings as they arise.
"""

HEADER = b"idsctl"
DETAILS = b"idsctl.details"
STATS = b"idsctl.totals"
IS_LIVE = b"idsctl.live"
WATERMARK = b"idsctl.settled"
WARNINGS = b"idsctl.warnings"
