"""The model file: a fitted model's parameters and attributes, with all that predicting needs.

The names of the classes and attributes below are part of the file format.
"""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from atomvec.chemistry.compositions import Compositions
from atomvec.core.sites import SiteFeaturizer
from atomvec.toolkit.archive import read_archive, write_archive
from atomvec.toolkit.embeddings.encoder import Encoder
from atomvec.toolkit.features.conditions import CategoricalCondition, NumericCondition
from atomvec.toolkit.features.descriptors import ElementTable
from atomvec.toolkit.features.featurizers import CompositionFeaturizer
from atomvec.toolkit.models.applicability import Domain
from atomvec.toolkit.models.base import Model
from atomvec.toolkit.models.composition import CompositionClassifier, CompositionRegressor
from atomvec.toolkit.models.diagnostics import describe_model
from atomvec.toolkit.models.ensemble import (
    BoostedTrees,
    ForestBoostingEnsemble,
    ForestKernelEnsemble,
    Hurdle,
)
from atomvec.toolkit.models.site_process import SiteProcess
from atomvec.toolkit.models.site_regressor import SiteRegressor
from atomvec.toolkit.models.trees import Forest
from atomvec.vectors.registry import load_vectors
from atomvec.vectors.table import AtomVectors

FORMAT_VERSION = 2
_CLASSES: dict[str, Any] = {
    cls.__name__: cls
    for cls in (
        AtomVectors, BoostedTrees, CategoricalCondition, CompositionClassifier,
        CompositionFeaturizer, CompositionRegressor, Compositions, Domain, ElementTable, Encoder,
        Forest, ForestBoostingEnsemble, ForestKernelEnsemble, Hurdle, NumericCondition,
        SiteFeaturizer, SiteProcess, SiteRegressor,
    )
}  # fmt: skip
"""Reading a file constructs nothing else."""
_UNSAVED = ("validation_", "source_")


def save_model(model: Model | Sequence[Model], path: str | Path) -> None:
    """Write a fitted model, or a list with a model for each target, to one file.

    The file holds the vectors, the element table, the encoder's weights and the training
    formulas, but no pickle and no code. A `featurizer` must be one of atomvec's.
    """
    models = list(model) if isinstance(model, list | tuple) else [model]
    for item in models:
        if not isinstance(item, Model):
            raise TypeError(
                f"model must be one of atomvec's predictive models, got {type(item).__name__}."
            )
        check_is_fitted(item, "domain_")
    write_archive(path, "model", _encode_value(models), FORMAT_VERSION)


def load_model(path: str | Path) -> Any:
    """Read the model, or the list of models, that `save_model` or ``atomvec train`` wrote.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, or has a newer format version.
    """
    version, content = read_archive(path, "model", FORMAT_VERSION)
    try:
        models = _decode_value(list(map(_migrate_version_1, content)) if version == 1 else content)
        if not models or not all(isinstance(model, Model) for model in models):
            raise ValueError("it holds no model")
        for model in models:
            describe_model(model)
            model.validate_state()
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is a damaged model file: {error!r}") from None
    return models[0] if len(models) == 1 else models


def _migrate_version_1(node: dict[str, Any]) -> dict[str, Any]:
    """Add a model's fields of version 2, with the element table that version 1 did not store."""
    lines = files(__package__).joinpath("version-1-elements.csv").read_text("utf-8").splitlines()
    columns = np.loadtxt(lines, delimiter=",", skiprows=1, usecols=range(1, 9), unpack=True)
    elements = ElementTable(*columns[:6])
    if node.get("encoder_"):
        node["encoder_"]["usual_charges"] = columns[6:].T
    if (node.get("featurizer_") or {}).get("$class") == "SiteFeaturizer":
        node["featurizer_"]["electronegativities_"] = elements.electronegativities
    return node | {"basis_": None, "elements_": elements, "feature_version_": 1, "hurdle_": None}


def _encode_value(value: Any) -> Any:
    name = type(value).__name__
    if _CLASSES.get(name) is type(value):
        return {"$class": name, **_encode_value(_get_state(value))}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"$objects": _encode_value(value.tolist())}
    if isinstance(value, dict):
        return {key: _encode_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_encode_value(item) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, Path):
        return value.name
    if isinstance(value, np.random.RandomState):
        return None
    if value is None or isinstance(value, str | int | float | np.generic | np.ndarray):
        return value
    raise ValueError(
        f"A model file holds no code, so it cannot store a {name}. "
        "Use one of atomvec's featurizers, or pickle the model."
    )


def _get_state(value: Any) -> dict[str, Any]:
    """The constructor's arguments and, for an estimator, its fitted attributes."""
    if isinstance(value, Model):
        fitted = {n: v for n, v in vars(value).items() if n.endswith("_") and n not in _UNSAVED}
        return value.get_params(deep=False) | fitted
    if isinstance(value, CompositionFeaturizer | SiteFeaturizer):
        fitted = {n: v for n, v in vars(value).items() if n == "electronegativities_"}
        vectors = getattr(value, "vectors_", None) or load_vectors(value.vectors)
        return value.get_params() | {"vectors": vectors} | fitted
    if isinstance(value, Compositions):
        arrays = {"codes": value.codes, "counts": value.counts, "offsets": value.offsets}
        return {"texts": np.array(list(value.texts), object), "symbols": value.symbols, **arrays}
    return value._asdict() if hasattr(value, "_asdict") else value.get_state()


def _decode_value(node: Any) -> Any:
    if isinstance(node, list):
        return [_decode_value(item) for item in node]
    if isinstance(node, np.ndarray) and node.dtype.kind == "f" and not np.isfinite(node).all():
        raise ValueError("an array holds NaN or infinity")
    if not isinstance(node, dict):
        return node
    fields = {key: _decode_value(item) for key, item in node.items()}
    if "$tuple" in fields:
        return tuple(fields["$tuple"])
    if "$objects" in fields:
        return np.array(fields["$objects"], object)
    if "$class" not in fields:
        return fields
    cls = _CLASSES[fields.pop("$class")]
    fitted = {name: fields.pop(name) for name in list(fields) if name.endswith("_")}
    instance = cls(**fields)
    if isinstance(instance, BaseEstimator):
        if missing := instance.get_params(deep=False).keys() - fields.keys():
            raise ValueError(f"{cls.__name__} lacks the parameter {min(missing)}")
        vars(instance).update(fitted)
    elif isinstance(instance, Forest):
        instance.validate()
    return instance
