"""A model scores only flows that have its features."""

import pyarrow.parquet as pq
from support.cli import refused
from support.toy_data import toy_table


def test_a_missing_column_is_named_and_never_filled_in(in_toy_copy):
    toy_table().drop(columns="errors").to_csv("short.csv", index=False)
    refused("detect short.csv -m model.joblib", "short.csv", "missing", "errors")
    refused("detect test.csv short.csv -m model.joblib", "short.csv", "missing", "errors")
    refused("train short.csv --features features.parquet", "missing", "errors")
    refused("prepare short.csv --label-column verdict", "no column verdict")
    pq.write_table(pq.read_table("detections.parquet").drop_columns("score"), "cut.parquet")
    refused("vote cut.parquet", "lacks score")


def test_a_table_model_never_scores_a_capture(in_toy_copy, site):
    refused(f"detect {site}/monday.pcap -m model.joblib", "profile")
    refused(f"detect test.csv -m {site}/model.joblib", "profile")
