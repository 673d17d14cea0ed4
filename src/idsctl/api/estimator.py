"""`FlowClassifier`: every kind of model as a scikit-learn classifier.

This module only converts: X and y to the flows that `train` learns from, and the scores that
`detect` gives to scikit-learn's labels and probabilities.
"""

import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from idsctl._internal.arrays import Array, is_text
from idsctl.api.call import declarations
from idsctl.api.commands import detect, train
from idsctl.api.options import Option
from idsctl.artifacts.pandas_attrs import ATTRS_KEY
from idsctl.detection.model_detector import load_scorers
from idsctl.diagnostics.progress import silent
from idsctl.errors import IdsctlWarning, InputError, listing
from idsctl.features.compressed_table import CompressedTable
from idsctl.features.dataset import Dataset
from idsctl.flows.columns import ACTIONS, COLUMNS, name_key
from idsctl.flows.labels import ANOMALY, BENIGN, class_name, yes_or_no
from idsctl.flows.origin import PREPARED, UNKNOWN_LAYOUT, FlowOrigin, Profile
from idsctl.models.model import Model
from idsctl.models.predictors import Scorer
from idsctl.models.registry import MODELS, Branch, Device, ModelSettings, Scaling
from idsctl.parallel.threads import ordered_map
from idsctl.training import ensemble
from idsctl.training.config import TrainConfig
from idsctl.training.executor import FitExecutor, restoring_torch_state

_ATTACK_NAMES = {"abnormal", "anomaly", "attack", "bad", "intrusion", "malicious"}
_ARRAY = "array"
"""The layout of an X without column names, all of whose columns are features."""
_MARGIN = 1e-9
"""How far from one half a probability is kept, so that no two classes tie for the highest."""


class FlowClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that trains and scores as `idsctl train` and `idsctl detect` do.

    X is an array or a DataFrame of at least 10 rows, and may hold text, categories and missing
    values. Every column of an array is a feature. Of a DataFrame, identifiers, addresses, times
    and copies of the label never are.

    The model tells one benign class from the others, which are attacks. It is the class that
    `benign` names; or that is called benign, normal or the like; or else 0, False or "no"; or
    else, with a warning, the first of `classes_` that is not called attack or the like.

    `baseline` is a novelty detector. It learns from the benign rows alone, of which it needs 10,
    and gives whatever it flags the commonest attack label in y. Without y it learns from every
    row, and predicts "anomaly" or "benign".

    Parameters
    ----------
    model : {"trees", "baseline", "pcnn", "ocae", "escnn", "vgg-lstm"}
        The kind of model. An option that belongs to another kind is ignored.
    benign : label or list of labels, optional
        The label of normal traffic.
    exclude : list of str
        Columns that are not to be features. Those of an array are called x0, x1 and so on.
    binary : bool
        Learn only attack or benign. Attacks are then given the commonest attack label.
    false_alarm_rate : float, optional
        Set the threshold to flag this share of benign rows, rather than to make the fewest errors.
    branch, scaling, epochs, device, dense, backbone, image_size, block, tune, trials, minutes
        The options of `idsctl train` with the same names.
    download : bool
        Let `vgg-lstm` fetch `backbone` from the model hub, if it is neither a file nor cached.
    random_state : int, RandomState or None
        The seed.
    n_jobs : int or None
        The number of threads. -1 is one for each core.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    benign_class_ : label
        The one of them that stands for normal traffic.
    features_ : list of str
        The columns that the model reads as features.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the mean absolute attribution; 0 for one that is not a feature.
    n_features_in_, feature_names_in_
        The number of columns in X, and their names if it has them.

    Examples
    --------
    >>> flows = idsctl.prepare("monday.pcap", labels="attacks.csv")
    >>> cross_val_score(idsctl.FlowClassifier(model="pcnn"), flows, flows.label)
    """

    def __init__(
        self,
        model: str = ModelSettings.model,
        *,
        benign: Any = None,
        exclude: Collection[str] = (),
        binary: bool = ModelSettings.binary,
        false_alarm_rate: float | None = None,
        branch: Branch = ModelSettings.branch,
        scaling: Scaling = ModelSettings.scaling,
        epochs: int = ModelSettings.epochs,
        device: Device = ModelSettings.device,
        dense: bool = ModelSettings.dense,
        backbone: str = ModelSettings.backbone,
        download: bool = False,
        image_size: int = ModelSettings.image_size,
        block: int = ModelSettings.block,
        tune: bool = ModelSettings.tune,
        trials: int = ModelSettings.trials,
        minutes: float | None = ModelSettings.minutes,
        random_state: int | np.random.RandomState | None = ModelSettings.seed,
        n_jobs: int | None = ModelSettings.jobs,
    ) -> None:
        self.model = model
        self.benign = benign
        self.exclude = exclude
        self.binary = binary
        self.false_alarm_rate = false_alarm_rate
        self.branch = branch
        self.scaling = scaling
        self.epochs = epochs
        self.device = device
        self.dense = dense
        self.backbone = backbone
        self.download = download
        self.image_size = image_size
        self.block = block
        self.tune = tune
        self.trials = trials
        self.minutes = minutes
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:  # noqa: N803
        """Train on the rows of X. A tenth of them stop the training and set the threshold."""
        rate = _checked(detect, "false_alarm_rate", self.false_alarm_rate)
        config = TrainConfig(self._settings())
        if y is None and config.kind.needs_attacks:
            raise ValueError(
                f"model={self.model!r} requires y to be passed, but the target y is None"
            )
        frame = self._validated(X, reset=True)
        if y is None:
            classes, of_row = np.array([ANOMALY, BENIGN], object), np.ones(len(frame), int)
            names = [ANOMALY, BENIGN]
        else:
            classes, of_row = _encode_labels(y, frame)
            names = _class_names(classes, self.benign)

        columns = _column_names(getattr(self, "feature_names_in_", None), frame.shape[1])
        origin = _origin(X) if hasattr(self, "feature_names_in_") else FlowOrigin(_ARRAY)
        own = {"flow_id": np.arange(len(frame)), "label": pa.array(names).take(of_row)}
        flows = pa.table(_to_columns(frame, columns, origin) | own)
        table = CompressedTable.of(flows.to_batches(), flows.schema)
        dataset = Dataset.of("X", table, origin, np.zeros(len(frame), int), _listed(self.exclude))
        executor = FitExecutor(config.kind, config.settings.jobs, silent)
        with restoring_torch_state():
            model = ensemble.train(dataset, config, executor).model

        self._model = model if rate is None else model.at_false_alarm_rate(rate)
        self._columns = columns
        self._class_positions = _class_positions(model, names, of_row)
        self.classes_ = classes
        self.benign_class_ = classes[self._class_positions[0]]
        self.features_ = model.features
        self.feature_importances_ = np.array([model.importances.get(it, 0.0) for it in columns])
        return self

    def predict(self, X: Any) -> Array:  # noqa: N803
        """Return each row's label: an attack's if its score meets the threshold, or else benign."""
        positions = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[positions]
        return labels

    def predict_proba(self, X: Any) -> Array:  # noqa: N803
        """Return each row's probability of each of `classes_`.

        The odds of an attack are rescaled so that the model's threshold lies at one half. So the
        most probable class is the one that `predict` and `idsctl detect` give.
        """
        check_is_fitted(self)
        model, origin = self._model, self._model.origin
        if origin.profile and isinstance(X, pd.DataFrame):
            given = _origin(X)
            origin = replace(given, packets=given.packets or origin.packets)
        model.signature.check_profile(origin, "X")
        flows = pa.table(_to_columns(self._validated(X, reset=False), self._columns, origin))
        model.signature.check(flows.schema, origin, "X")
        whole = flows.select(model.encoding.columns).combine_chunks()
        model.signature.check_values(whole.to_batches()[0], "X")

        (scorer,) = load_scorers(model, model.members, "the model")
        slices = whole.to_batches(MODELS[model.model].slice_rows)
        score = partial(_probabilities, model, scorer)
        probabilities = np.zeros((len(flows), len(self.classes_)))
        probabilities[:, self._class_positions] = np.vstack(
            [*ordered_map(score, slices, effective_n_jobs(self.n_jobs))]
        )
        return probabilities

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = all(
            kind.needs_attacks for name, kind in MODELS.items() if name == self.model
        )
        return tags

    def _settings(self) -> ModelSettings:
        """Return the parameters as `train` takes them. Raises ValueError for a wrong one."""
        names = (each.name for each in fields(ModelSettings) if hasattr(self, each.name))
        given = {name: _checked(train, name, getattr(self, name)) for name in names}
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(1 << 31)
        settings = ModelSettings(
            **{name: value for name, value in given.items() if value is not None},
            seed=_checked(train, "seed", seed),
            jobs=effective_n_jobs(self.n_jobs),
        )
        kind = MODELS[settings.model]
        if settings.tune and settings.dense and "dense" in kind.options:
            raise ValueError("tune searches for how to prune, so it cannot go with dense")
        if "backbone" in kind.options and not self.download:
            _refuse_download(settings.backbone)
        return settings if kind.tuning_method else replace(settings, tune=False)

    def _validated(self, given: Any, reset: bool) -> pd.DataFrame:
        """Return X as a DataFrame, and record or check its columns as scikit-learn does."""
        if hasattr(
            given, "to_pandas"
        ):  # As an array, a Polars or Arrow table would lose its types.
            given = given.to_pandas()
        if isinstance(given, pd.DataFrame) and not given.empty:
            validate_data(self, given, reset=reset, skip_check_array=True)
            return given
        if isinstance(given, list):  # numpy would turn the numbers beside any text into text.
            given = np.array(given, object)
        array = validate_data(self, given, reset=reset, dtype=None, ensure_all_finite=False)
        return pd.DataFrame({at: _numbers_or_text(column) for at, column in enumerate(array.T)})


def _checked(command: Callable[..., Any], name: str, value: Any) -> Any:
    """Check and convert a parameter by the declaration of a command's option."""
    option, _ = declarations(command)[name]
    assert isinstance(option, Option)
    try:
        return option.convert(value)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name}: {error}") from error


def _refuse_download(backbone: str) -> None:
    from idsctl.models.neural.vgg_backbone import needs_download  # torch is slow to import.

    if needs_download(backbone):
        raise InputError(
            f"{backbone}: these weights have not been downloaded; pass download=True to fetch "
            "them from the model hub, or give backbone= a safetensors file"
        )


def _listed(values: Any) -> list[Any]:
    return [] if values is None else [*values] if pd.api.types.is_list_like(values) else [values]


def _numbers_or_text(column: Array) -> Array:
    """An array of objects has no type for each column, so each is tried as numbers."""
    if column.dtype.kind in "OUS":
        with suppress(ValueError):
            return np.where(pd.isna(column), np.nan, column.astype(object)).astype(float)
    return column


def _encode_labels(y: Any, frame: pd.DataFrame) -> tuple[Array, Array]:
    """Return the distinct labels, and each row's position among them."""
    y = column_or_1d(y, warn=True)
    check_consistent_length(frame, y)
    if missing := pd.isna(y).sum():
        raise ValueError(f"y contains NaN in {missing:,} rows; leave out the rows without a label")
    check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
    classes, of_row = np.unique(y, return_inverse=True)
    if len(classes) == 1:
        raise ValueError(
            f"y has only one class ({classes[0]}), and learning needs benign rows and attacks; "
            'to learn what is normal from every row, fit model="baseline" without y'
        )
    return classes, of_row


def _class_names(classes: Array, benign: Any) -> list[str]:
    """Return each label as the name of a class, which is `benign` for normal traffic."""
    texts, spellings = [*map(str, classes)], [*map(str, _listed(benign))]
    found = {class_name(text.casefold()) for text in texts}
    for spelling in spellings:
        if class_name(spelling.casefold()) not in found:
            raise ValueError(f"benign={spelling} is not among the labels: {listing(texts)}")
    is_benign = [class_name(text, spellings) == BENIGN for text in texts]
    if not any(is_benign):
        is_benign = [yes_or_no(class_name(text) or "") == BENIGN for text in texts]
    if not any(is_benign):
        guess = next((at for at, it in enumerate(texts) if it.casefold() not in _ATTACK_NAMES), 0)
        is_benign[guess] = True
        if isinstance(classes[guess], str):
            message = f"{texts[guess]} is taken for normal traffic; say which class is with benign="
            warnings.warn(IdsctlWarning(message), stacklevel=3)
    if all(is_benign):
        raise ValueError(f"every class in y is benign ({listing(texts)}), and attacks are needed")
    return [BENIGN if is_it else text for text, is_it in zip(texts, is_benign, strict=True)]


def _class_positions(model: Model, names: list[str], of_row: Array) -> list[int]:
    """Return the position in `classes_` of each of the model's classes.

    One that stands for several labels takes the commonest of them.
    """
    sizes = np.bincount(of_row, minlength=len(names))
    commonest_first = np.argsort(-sizes, kind="stable").tolist()
    benign = next(at for at in commonest_first if names[at] == BENIGN)
    if len(model.classes) == 2:
        return [benign, next(at for at in commonest_first if names[at] != BENIGN)]
    return [benign, *map(names.index, model.classes[1:])]


def _column_names(given: Array | None, count: int) -> list[str]:
    """Return a name for each column of X. idsctl ignores case and separators, so some may clash."""
    if given is None:
        return [f"x{at}" for at in range(count)]
    names, taken = [], set[str]()
    for name in given:
        while name_key(name) in taken and not _is_reserved(name):
            name += ".1"
        names.append(name)
        taken.add(name_key(name))
    return names


def _is_reserved(name: str) -> bool:
    """Whether `fit` fills this column itself, whatever X holds under its name."""
    return name_key(name) in ("flow_id", "label")


def _origin(given: Any) -> FlowOrigin:
    """Return what a frame from idsctl says about its flows."""
    known = getattr(given, "attrs", {}).get(ATTRS_KEY, {})
    profile = Profile(known["profile"]) if known.get("profile") else None
    layout = known.get("layout", PREPARED if profile else UNKNOWN_LAYOUT)
    return FlowOrigin(layout, profile, packets=known.get("packets", 0), keep=known.get("keep", []))


def _to_columns(frame: pd.DataFrame, names: list[str], origin: FlowOrigin) -> dict[str, pa.Array]:
    columns = {}
    for at, name in enumerate(names):
        if not _is_reserved(name):
            columns[name] = _to_arrow(frame.iloc[:, at])
            # pandas may have widened a type. Actions that have become floats have lost their bits.
            if name in COLUMNS and name != ACTIONS.name and origin.layout != UNKNOWN_LAYOUT:
                with suppress(pa.ArrowException):
                    columns[name] = columns[name].cast(COLUMNS[name].type)
    return columns


def _to_arrow(column: pd.Series) -> pa.Array:
    """Convert a column: categories and mixed objects to text, and booleans to numbers."""
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        values = pa.array(column.astype("string"), from_pandas=True)
    if is_text(values.type) or pa.types.is_dictionary(values.type):
        return values.cast(pa.string())
    is_odd_number = values.type in (pa.bool_(), pa.null(), pa.float16())
    return (
        values.cast(pa.float64()) if is_odd_number or pa.types.is_decimal(values.type) else values
    )


def _probabilities(model: Model, scorer: Scorer, flows: pa.RecordBatch) -> Array:
    """Return the probability of each of the model's classes, of which benign is the first."""
    features, threshold = model.encoding.matrix(flows), np.float64(model.members[0].threshold)
    scores, predicted = scorer.predict(features, threshold)
    is_flagged, scores = predicted > 0, scores.astype(float)
    attack = scores * (1 - threshold) / (scores * (1 - threshold) + (1 - scores) * threshold)
    attack = np.where(is_flagged, attack.clip(min=0.5 + _MARGIN), attack.clip(max=0.5 - _MARGIN))
    if len(model.classes) == 2:
        return np.column_stack([1 - attack, attack])
    # Shared out in full, a flagged row's probability could leave every attack class below benign.
    # So the predicted class is first given as much as benign has.
    head_start = np.where(is_flagged, 1 - attack, 0)
    shares = (attack - head_start)[:, None] * scorer.attack_probabilities(features)
    probabilities = np.column_stack([1 - attack, shares])
    probabilities[np.arange(len(flows)), predicted] += head_start
    return probabilities
