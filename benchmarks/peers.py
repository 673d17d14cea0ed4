"""The scripts that someone without idsctl would write. Each imports only what it needs."""

import json
import sys

NOT_FEATURES = ["flow_id", "start", "src_ip", "src_port", "dst_ip", "label"]
AS_NFSTREAM = {
    "dst_port": "dst_port",
    "protocol": "protocol",
    "duration": "bidirectional_duration_ms",
    "fwd_packets": "src2dst_packets",
    "bwd_packets": "dst2src_packets",
    "fwd_bytes": "src2dst_bytes",
    "bwd_bytes": "dst2src_bytes",
}


def csv(table, output):
    import polars

    polars.scan_csv(table, infer_schema_length=10_000, ignore_errors=True).sink_parquet(output)


def csv_by_pandas(table, output):
    import pandas

    pandas.read_csv(table, low_memory=False).to_parquet(output)


def zeek(log, output):
    import polars

    form = {"separator": "\t", "comment_prefix": "#", "null_values": "-", "has_header": False}
    polars.scan_csv(log, infer_schema_length=10_000, **form).sink_parquet(output)


def eve(log, output):
    import polars

    events = polars.scan_ndjson(log, infer_schema_length=1000).filter(event_type="flow")
    events.drop("stats", strict=False).sink_parquet(output)


def meter(capture, output):
    from nfstream import NFStreamer

    NFStreamer(capture, statistical_analysis=True, n_dissections=0).to_csv(output)


def _encoded(frame, categories):
    features = frame.drop(columns=NOT_FEATURES, errors="ignore")
    for name, values in categories.items():
        features[name] = features[name].astype("category").cat.set_categories(values).cat.codes
    return features


def train(flows, model):
    import pandas
    import xgboost

    frame = pandas.read_parquet(flows)
    text = frame.drop(columns=NOT_FEATURES, errors="ignore").select_dtypes("str")
    categories = {name: text[name].value_counts().index.tolist() for name in text}
    matrix = xgboost.QuantileDMatrix(_encoded(frame, categories), frame.label != "benign")
    booster = xgboost.train({"objective": "binary:logistic"}, matrix, 300)
    booster.set_attr(categories=json.dumps(categories))
    booster.save_model(model)


def detect(flows, model, output):
    import pandas
    import xgboost

    frame, booster = pandas.read_parquet(flows), xgboost.Booster(model_file=model)
    score = booster.inplace_predict(_encoded(frame, json.loads(booster.attr("categories"))))
    frame[["flow_id", "label"]].assign(score=score, attack=score >= 0.5).to_parquet(output)


def train_light(flows, model):
    import lightgbm
    import pandas

    frame = pandas.read_parquet(flows).eval("duration = 1000 * duration")
    rows = lightgbm.Dataset(frame[[*AS_NFSTREAM]], frame.label != "benign")
    lightgbm.train({"objective": "binary", "verbose": -1}, rows).save_model(model)


def judge(capture, model, output):
    import lightgbm
    from nfstream import NFStreamer

    flows = NFStreamer(capture, statistical_analysis=True, n_dissections=0).to_pandas()
    score = lightgbm.Booster(model_file=model).predict(flows[[*AS_NFSTREAM.values()]])
    flows[["src_ip", "dst_ip", "dst_port"]].assign(attack=score >= 0.5).to_parquet(output)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
