"""A trained model, as the API gives and takes it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from idsctl.api.call import own_errors
from idsctl.api.options import PathLike, as_path
from idsctl.artifacts.header import Header, to_builtins
from idsctl.artifacts.model_file import write_model
from idsctl.files.input import InputFile
from idsctl.files.output import Output
from idsctl.models.model import Model, read_model
from idsctl.reports.model_summary import ModelSummary, summarise_model
from idsctl.workflows.run import Result

if TYPE_CHECKING:
    import pandas as pd


class TrainedModel:
    """A model from `train` or `load_model`, which `detect` takes in the place of a path."""

    def __init__(
        self,
        header: Header,
        stored: Model,
        sources: list[str | Path],
        result: Result[ModelSummary] | None = None,
    ) -> None:
        """`sources` are the files that it was made from. A saved copy is as private as they."""
        self._header, self._sources = header, sources
        self.stored = stored
        """Everything that the model's file holds."""
        self.result = result
        """The run that trained it, unless it was loaded."""

    def __repr__(self) -> str:
        return f"<idsctl {self.kind} model of the classes {self.classes}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return TrainedModel, (self._header, self.stored, self._sources)

    @property
    def kind(self) -> str:
        """The kind of model, such as `trees` or `pcnn`."""
        return self.stored.model

    @property
    def features(self) -> list[str]:
        """The columns that it reads."""
        return self.stored.features

    @property
    def classes(self) -> list[str]:
        """The classes that it predicts, with `benign` first."""
        return self.stored.classes

    @property
    def feature_importances(self) -> "pd.Series":
        """Each feature's share of the mean absolute attribution, largest first.

        It is empty for a model that idsctl 0.1.0 trained.
        """
        import pandas as pd

        return pd.Series(self.stored.importances, dtype=float, name="importance")

    @property
    def summary(self) -> dict[str, Any]:
        """Its validation results and other facts, with the keys of `report --format json`."""
        return dict(to_builtins(summarise_model(self.stored)))

    def save(self, path: PathLike) -> None:
        """Write the model to a file, which is replaced whole or not at all."""
        with own_errors(), Output(as_path(path), self._sources).open() as sink:
            write_model(sink, self._header, self.stored)


def load_model(path: PathLike) -> TrainedModel:
    """Read a model's file. It holds plain data only, so loading it cannot run code."""
    with own_errors():
        return TrainedModel(*read_model(InputFile(as_path(path))), sources=[])
