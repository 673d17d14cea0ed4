"""Recalibrating a model on local traffic: Algorithm 1 of the sparse-convolution paper.

The predictors stay as they are. What is estimated again is how benign flows and attacks score,
the thresholds that follow from that, and each feature's profile.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from idsctl._internal.arrays import Array, to_mask
from idsctl.artifacts.detections import identity_of
from idsctl.detection.model_detector import load_scorers, scores_of
from idsctl.errors import TrainingError
from idsctl.features.compressed_table import CompressedTable
from idsctl.features.dataset import EncodedDataset
from idsctl.flows.columns import IDENTITY, by_name, name_key
from idsctl.flows.labels import BENIGN
from idsctl.models.feature_profile import profile_sample
from idsctl.models.model import Member, Model, Update
from idsctl.models.registry import MODELS, ModelKind
from idsctl.models.thresholds import THRESHOLDS, Calibration, histogram
from idsctl.readers.reader import FlowReader
from idsctl.topology.router import Router
from idsctl.training.members import default_threshold
from idsctl.voting.majority import majority_of_scores

_HALF_WEIGHT_FLOWS = 100
"""With this many, new flows have half of the weight that the momentum leaves them."""
_TOLERANCE = 1e-6
_MAX_ROUNDS = 20


def recalibrate(model: Model, name: str, local: FlowReader, momentum: float, jobs: int) -> Model:
    """Return the model with thresholds and feature profiles that allow for local flows.

    An unlabelled flow counts as benign unless a member flags it, before or after. So each round's
    thresholds decide what the next one learns from, until they no longer move.
    """
    model.signature.check(local.schema, local.origin, local.name)
    scorers, name = load_scorers(model, model.members, name), local.name
    identity = IDENTITY if model.partition else ()
    names = {name_key(each): each for each in (*identity, *model.encoding.columns, "label")}
    needed = partial(by_name, names=[*names.values()])
    schema = needed(local.schema.empty_table()).schema
    flows = CompressedTable.of(map(needed, local.batches()), schema)
    if not len(flows):
        raise TrainingError(f"{name}: holds no flows to recalibrate on")
    rows = EncodedDataset(flows, model.encoding, np.zeros(len(flows), bool))
    scores = np.column_stack([scores_of(it, rows, MODELS[model.model], jobs) for it in scorers])
    votes = np.ones(scores.shape, bool)
    if model.partition:
        router = Router(model.partition)
        votes = np.vstack([router.on_route(identity_of(it)) for it in flows.batches(schema.names)])
    is_benign = to_mask(pc.equal(flows["label"], BENIGN).combine_chunks())
    is_unlabelled = to_mask(flows["label"].is_null().combine_chunks())
    is_attack = ~is_benign & ~is_unlabelled

    def false_alarms(members: list[Member]) -> int:
        thresholds = np.array([member.threshold for member in members])
        return int((majority_of_scores(scores, thresholds, votes) & is_benign).sum())

    kind, before = MODELS[model.model], false_alarms(model.members)
    if not kind.needs_attacks and before > max(_HALF_WEIGHT_FLOWS, is_benign.sum() / 2):
        raise TrainingError(
            f"{name}: the model flags most of these benign flows, and a threshold that passed "
            f"them would pass attacks too; learn them with `train --model {model.model}`"
        )

    members, unflagged = model.members, is_unlabelled
    for _ in range(_MAX_ROUNDS):
        thresholds = np.array([member.threshold for member in members])
        unflagged = unflagged & (scores < thresholds).all(axis=1)
        members = [
            _blended(member, kind, own[is_benign], own[unflagged], own[is_attack], momentum)
            for member, own in zip(model.members, scores.T, strict=True)
        ]
        if np.abs([member.threshold for member in members] - thresholds).max() < _TOLERANCE:
            break

    normal, left_out = is_benign | unflagged, int((is_unlabelled & ~unflagged).sum())
    if left_out == len(flows):
        raise TrainingError(
            f"{name}: no flow is labelled and the model flags them all, so nothing can be learned; "
            "if this traffic is normal, say so with --label benign"
        )
    profiles, weight = model.usual, _weight(normal.sum(), momentum)
    if normal.any():
        features = rows.features(profile_sample(normal))
        profiles = [
            each.blended(values, weight, feature in model.categories)
            for each, values, feature in zip(profiles, features.T, model.features, strict=False)
        ]
    updates = [
        *model.updates,
        Update(name, len(flows) - left_out, left_out, before, false_alarms(members)),
    ]
    # The results of validation were those of the old thresholds.
    return replace(
        model,
        members=members,
        usual=profiles,
        updates=updates,
        validation=None,
        cross_validation=None,
        fold_metrics=[],
    )


def _blended(
    member: Member,
    kind: ModelKind,
    benign: Array,
    unflagged: Array,
    attacks: Array,
    momentum: float,
) -> Member:
    old_benign, old_attacks = member.calibration.counts
    # Unflagged flows say nothing of how many benign ones lie above the threshold. Taking that to
    # be none would lower the threshold with every update, so the old share stands.
    tail = old_benign / old_benign.sum() * np.append(False, member.threshold <= THRESHOLDS)
    presumed = histogram(unflagged) * (1 - tail.sum()) + len(unflagged) * tail

    def blend(old: Array, new: Array, labelled: int) -> Array:
        if not new.any():
            return old
        weight = _weight(new.sum(), momentum) if old.any() else 1
        shares = (1 - weight) * old / max(1, old.sum()) + weight * new / new.sum()
        counts: Array = shares * (old.sum() + labelled)
        return counts

    calibration = Calibration.of(
        blend(old_benign, histogram(benign) + presumed, len(benign)),
        blend(old_attacks, histogram(attacks), len(attacks)),
    )
    threshold = default_threshold(calibration, kind)
    if not len(benign) and not len(attacks):  # Only labels can show that a verdict was wrong.
        threshold = member.threshold
    return replace(member, calibration=calibration, threshold=threshold)


def _weight(flows: float, momentum: float) -> float:
    return float((1 - momentum) * flows / (flows + _HALF_WEIGHT_FLOWS))
