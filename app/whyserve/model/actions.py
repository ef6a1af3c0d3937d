"""What a plan may change: the `actions` of a spec, which a request may narrow."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from whyserve.model.formulas import Operator

Comparison = Literal["<", "<=", ">", ">=", "=="]


def _checked_formula(words: tuple[str, ...]) -> tuple[str, ...]:
    allowed = get_args(Operator) if len(words) == 3 else ("+", "-")
    if len(words) < 3 or len(words) % 2 == 0 or not {*words[1::2]} <= {*allowed}:
        raise ValueError(
            "give two columns with '+', '-', '*' or '/' between them, or more with '+' and '-'"
        )
    return words


class Constraint(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    min: Any = Field(None, description="Default: the least in the data, or the row's own.")
    max: Any = Field(None, description="Default: the most in the data, or the row's own.")
    direction: Literal["increase", "decrease"] | None = None
    values: list[Any] | None = Field(None, max_length=10_000, description="All that it may become.")
    step: float | None = Field(
        None, ge=1e-300, description="What a new value is a multiple of; in seconds, for a date."
    )


class ActionsSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    fixed: list[str] = Field([], description="The columns or groups that no plan changes.")
    constraints: dict[str, Constraint] = Field({}, description="By column: what a change may be.")
    computed: dict[str, Annotated[tuple[str, ...], AfterValidator(_checked_formula)]] = Field(
        {},
        description='Columns that follow from others, as ["Debt", "/", "Income"] or '
        '["Rent", "+", "Food", "+", "Fuel"].',
    )
    relations: list[tuple[str, Comparison, str]] = Field(
        [], max_length=1_000, description='What must stay true, as ["Amount", "<=", "Price"].'
    )

    @property
    def linked_columns(self) -> list[str]:
        """Those that a formula or a relation names."""
        rules = [*self.computed.values(), *self.relations]
        return [*self.computed, *(name for words in rules for name in words[::2])]
