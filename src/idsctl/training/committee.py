"""Fitting a model: one member, or one for each controller, all on the same split of the rows."""

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import numpy as np

from idsctl.arrays import Array
from idsctl.artifacts.tables import BATCH_ROWS
from idsctl.detection.scoring import Detector
from idsctl.detection.voting import vote
from idsctl.errors import InputError, TrainingError, listing
from idsctl.evaluation.scorecard import Scorecard
from idsctl.evaluation.splits import Groups
from idsctl.flows.columns import name_key
from idsctl.flows.encoding import Encoding
from idsctl.flows.examples import Examples
from idsctl.flows.labels import ATTACK, BENIGN
from idsctl.models.model import Member, Model
from idsctl.models.registry import MODELS, Settings
from idsctl.models.task import Fitted, Rows, Task
from idsctl.network.partition import Partition
from idsctl.progress import Progress, silent
from idsctl.selection.selection import Selection

HELD_OUT_SHARE = 0.1
FEWEST_FLOWS = 10
MOST_CLASSES = 200
_THRESHOLD = 0.5


@dataclass(frozen=True)
class Plan:
    settings: Settings
    selection: Selection | None = None
    partition: Partition | None = None

    def selected(self, examples: Examples) -> dict[str, list[str]]:
        """Return each member's features. A lone member is named after its kind of model."""
        names = self.partition.controllers.names if self.partition else [self.settings.model]
        if self.selection is None:
            return dict.fromkeys(names, examples.features)
        ours = {name_key(feature): feature for feature in examples.features}
        chosen = {name: self.selection.selected_for(name) for name in names}
        wanted = {feature for features in chosen.values() for feature in features}
        if missing := sorted(feature for feature in wanted if name_key(feature) not in ours):
            raise InputError(
                f"{examples.name}: selected features are missing here: {listing(missing)}; "
                "run `idsctl select` on these flows"
            )
        return {name: [ours[name_key(feature)] for feature in chosen[name]] for name in names}

    def features(self, examples: Examples) -> list[str]:
        """Return the features that any member reads."""
        if MODELS[self.settings.model].reads_unselected(self.settings):
            return examples.features
        wanted = {feature for features in self.selected(examples).values() for feature in features}
        return [feature for feature in examples.features if feature in wanted]

    def classes(self, examples: Examples) -> tuple[list[str], Array]:
        """Return the names of the classes to learn, and each flow's position among them."""
        names, classes = examples.classes()
        if self.settings.binary:
            return [BENIGN, ATTACK], np.minimum(classes, 1)
        if len(names) > MOST_CLASSES:
            raise TrainingError(
                f"{examples.name}: the label has {len(names):,} classes, and {MOST_CLASSES} is the "
                "most; check --label-column, or train with --binary"
            )
        return names, classes

    def groups(self, examples: Examples) -> Groups:
        return Groups.of(examples.flows.select(examples.features), self.classes(examples)[1])


def train(examples: Examples, plan: Plan, progress: Progress = silent) -> Model:
    settings, features = plan.settings, plan.features(examples)
    names, classes = plan.classes(examples)
    if len(classes) < FEWEST_FLOWS or len(np.unique(classes > 0)) < 2:
        raise TrainingError(
            f"{examples.name}: too few flows to learn from; "
            f"it takes {FEWEST_FLOWS}, with both benign flows and attacks among them"
        )
    held = _held_out(examples, plan)
    training, held_out = examples.flows.select(features).filter(~held), examples.flows.filter(held)

    encoding = Encoding.fit(training, features)
    learned_from = Rows(encoding.matrix(training), classes[~held])
    stopped_on = Rows(encoding.matrix(held_out), classes[held]) if held.any() else learned_from
    kind = import_module(MODELS[settings.model].module)
    members = []
    for index, (controller, selected) in enumerate(plan.selected(examples).items()):
        task = Task(
            training=learned_from,
            held_out=stopped_on,
            class_count=len(names),
            selected=[features.index(feature) for feature in selected],
            settings=replace(settings, seed=settings.seed + index),
            advance=partial(progress, f"Training {controller}"),
        )
        fitted: Fitted = kind.fit(task)
        members.append(Member(controller, selected, fitted.predictor, _THRESHOLD, fitted.losses))

    model = Model(
        model=settings.model,
        features=features,
        categories=encoding.categories,
        classes=names,
        origin=examples.origin,
        set_aside=examples.set_aside,
        training_flows=len(training),
        members=members,
        partition=plan.partition,
    )
    # Through the stored form and the runtime, so that this is what `detect` and `vote` will give.
    scorecard = Scorecard()
    for detections in Detector(model).detect(held_out.to_batches(BATCH_ROWS), settings.jobs):
        scorecard.add(vote(detections))
    return replace(model, validation=scorecard.evaluation())


def _held_out(examples: Examples, plan: Plan) -> Array:
    """Mark the rows to hold out: a tenth of each class that can spare one."""
    groups = plan.groups(examples)
    places = groups.deal(np.random.default_rng(plan.settings.seed))
    held: Array = (places <= HELD_OUT_SHARE) & ~groups.is_common()
    return held
