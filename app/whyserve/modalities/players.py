"""A request's players: a modality's own, or those that `by` takes along the model's axes."""

from whyserve.core.axes import By, features_by
from whyserve.core.schema import Players, Schema
from whyserve.modalities import modality_of
from whyserve.modalities.base import Groups
from whyserve.modalities.table import grouped


def players_of(
    schema: Schema, groups: Groups, by: By | None, *, over_rows: bool = False
) -> Players:
    """With `by`, groups join its features. `over_rows` asks for what is ranked over many rows."""
    if by is None:
        modality = modality_of(schema)
        return modality.features(groups) if over_rows else modality.players(groups)
    names, of_position = features_by(schema.axes, by)
    joined = grouped(names, groups, "feature")
    return Players(joined.names, joined.of_position[of_position])


def has_fixed_players(schema: Schema) -> bool:
    """Whether the players are named numbers that mean the same in every row, so that their
    attributions can be averaged.
    """
    return modality_of(schema).has_scalar_features or bool(schema.axes)
