"""The scales on which a model's outputs can be explained."""

from typing import Literal

Units = Literal[
    "log_odds", "margin", "log_value", "probability", "value", "uncalibrated", "log_probability"
]
