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
AS_TREES = {
    "objective": "binary:logistic",
    "eta": 0.12,
    "grow_policy": "lossguide",
    "max_depth": 0,
    "max_bin": 1024,
    "colsample_bytree": 0.25,
    "reg_lambda": 0.1,
    "min_child_weight": 0.005,
    "max_delta_step": 3,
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


def _labelled(flows):
    import pandas

    frame = pandas.read_parquet(flows)
    text = frame.drop(columns=NOT_FEATURES, errors="ignore").select_dtypes("str")
    categories = {name: text[name].value_counts().index.tolist() for name in text}
    return _encoded(frame, categories), frame.label != "benign", categories


def train(flows, model):
    import xgboost

    features, is_attack, categories = _labelled(flows)
    matrix = xgboost.QuantileDMatrix(features, is_attack)
    booster = xgboost.train({"objective": "binary:logistic"}, matrix, 300)
    booster.set_attr(categories=json.dumps(categories))
    booster.save_model(model)


def train_alike(flows, model):
    """The boosting that `idsctl train --binary` has XGBoost do, and nothing else."""
    import xgboost

    def matrix(rows, like=None):
        return xgboost.QuantileDMatrix(features[rows], is_attack[rows], max_bin=1024, ref=like)

    features, is_attack, _ = _labelled(flows)
    is_held = features.index % 10 == 0
    settings = AS_TREES | {"max_leaves": 16 if len(features) < 50_000 else 32}
    training = matrix(~is_held)
    stopping = {"evals": [(matrix(is_held, training), "held")], "early_stopping_rounds": 80}
    booster = xgboost.train(settings, training, 600, verbose_eval=False, **stopping)
    if len(features) < 500_000:
        rounds = min(booster.num_boosted_rounds(), 1 + round(1.5 * booster.best_iteration))
        booster = xgboost.train(settings, matrix(slice(None)), rounds)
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


def detect_capture(capture, model, output):
    import lightgbm
    from nfstream import NFStreamer

    flows = NFStreamer(capture, statistical_analysis=True, n_dissections=0).to_pandas()
    score = lightgbm.Booster(model_file=model).predict(flows[[*AS_NFSTREAM.values()]])
    flows[["src_ip", "dst_ip", "dst_port"]].assign(attack=score >= 0.5).to_parquet(output)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
