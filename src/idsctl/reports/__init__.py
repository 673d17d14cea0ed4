"""Reports on any artifact. `ReportBuilder` reads and makes a result, and `render` writes it out.

- `builder`: opens the artifacts, and makes the result that a format takes (`ReportBuilder`).
- `community_id`: the Community ID of a flow, for EVE (`community_id`).
- `counters`: flows by class, and the time that they span (`ClassCounts`, `Period`).
- `csv`: incidents, or a table's rows, as CSV (`render`).
- `eve`: Suricata's EVE alerts, written as they become known (`render`).
- `html`: the report as one self-contained page (`render`).
- `json`: the report as one JSON object (`render`).
- `model_summary`: what a report says of a model (`ModelSummary`, `summarise_model`).
- `options`: what the user asked a report for (`ReportOptions`).
- `registry`: the formats, and how one is chosen and rendered (`FORMATS`, `format_for`, `render`).
- `results`: what renderers take (`Report`, `Section`, `AlertStream`, `Rows`).
- `summaries`: what a report says of flows, subnets and verdicts (`VerdictsSummary`, `FlowsTally`).
- `text`: the report, and the commands' summaries, in words (`render`, `describe`).
- `timeline`: flows and attacks counted over time (`TimelineTally`).
- `verdict_stream`: the verdicts of several files, less what is allowed (`VerdictStream`).
- `verdict_tally`: counts verdicts into a summary with incidents (`VerdictsTally`).
- `vote_stats`: how the controllers' votes differed (`VoteStats`).
"""
