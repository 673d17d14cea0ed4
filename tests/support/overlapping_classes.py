"""A table whose classes overlap, so that the threshold matters."""

import joblib
import numpy as np
import pandas as pd

from support.cli import idsctl


def blurred(rows, seed, shift=0.0):
    """Classes that overlap, so that there are errors to trade. `shift` moves the benign ones."""
    random = np.random.default_rng(seed)
    is_attack = random.random(rows) < 0.3
    level = random.normal(np.where(is_attack, 4, shift)).round(3)
    label = np.where(is_attack, "probe", "normal")
    return pd.DataFrame(
        {"level": level, "noise": random.normal(size=rows).round(3), "label": label}
    )


def saved(table, name="table.csv"):
    table.to_csv(name, index=False)
    return name


def detected(inputs, model, *options):
    result = idsctl("detect", inputs, "-m", model, "-o", "d.parquet", "--json", *options)
    return pd.read_parquet("d.parquet"), result


def false_alarm_rate(table, model, *options):
    detections, _ = detected(saved(table), model, *options)
    return detections.attack[detections.label == "benign"].mean()


def thresholds(model):
    return [member["threshold"] for member in joblib.load(model)["members"]]
