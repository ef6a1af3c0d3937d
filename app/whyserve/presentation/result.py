"""A result, and the other forms that it takes."""

from __future__ import annotations

import html
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import is_frame
from whyserve.core.wording import counted
from whyserve.presentation import reports
from whyserve.presentation.saving import save
from whyserve.presentation.wording import provenance

if TYPE_CHECKING:
    import pandas as pd

    from whyserve.presentation.kinds.base import Presenter


class Result(dict[str, Any]):
    """The JSON result as a dict, whose fields are attributes too. A notebook shows it as a report.

    Example:
        >>> result = explainer.explain(applicants)
        >>> result.explanations[0]["attributions"]
        >>> result.save("why.html")
    """

    _index: Any = None  # of the DataFrame that was explained, where that names its rows

    @classmethod
    def of_rows(cls, fields: Mapping[str, Any], rows: Any) -> Result:
        """The result for these rows. It keeps their index, unless they have ids."""
        result = cls(fields)
        if is_frame(rows) and "ids" not in fields["request"]:
            result._index = rows.index
        return result

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a result has no field {name!r}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        presenter = _presenter_of(self)
        warned = "".join(f"\n  warning: {warning}" for warning in self.warnings)
        held = counted(len(self[presenter.section]), presenter.noun)
        return f"<Result of {provenance(self)}: {held}{warned}>"

    def to_frame(self) -> pd.DataFrame:
        """A DataFrame with a row for each attribution, word, importance or other entry.

        If a DataFrame with no ids was explained, each entry has the index label of its row.
        """
        frame = reports.to_frame(self)
        if self._labels() is not None and "instance" in frame:
            frame.index = self._index.take(frame["instance"].to_numpy())
        return frame

    def to_shap(self, output: str | None = None) -> Any:
        """A `shap.Explanation` for shap's own plots, with the rows' ids or index as their names.

        Args:
            output: The one output to give. Default: all, along a last axis if there are several.
        """
        from whyserve.presentation.shap_export import to_shap

        return to_shap(self, output, self._labels())

    def _labels(self) -> list[Any] | None:
        """None for an index that only counts the rows, as `instance` does."""
        labels = None if self._index is None else self._index.tolist()
        return None if labels == list(range(len(labels or ()))) else labels

    def plot(self, instance: int | None = None) -> Plot:
        """The charts that fit the whole result, or those of one instance."""
        if instance is None:
            return Plot(self)
        section = _presenter_of(self).section
        chosen = [entry for entry in self[section] if entry.get("instance") == instance]
        if not chosen:
            raise InvalidInput.at(["instance"], f"the result doesn't explain row {instance}")
        return Plot(self | {"importances": [], section: chosen})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .json, which `verify` replays, or .csv, .parquet, .html, .svg or .png."""
        save([self], path)

    def _repr_html_(self) -> str:
        try:
            page = reports.render(self, "html").decode()
        except InvalidInput:  # the charts extra isn't installed
            return f"<pre>{html.escape(repr(self))}</pre>{self.to_frame().to_html(max_rows=30)}"
        # In a frame, the report's styles stay off the notebook.
        style = "width:100%;height:680px;border:0;resize:vertical"
        return (
            f'<iframe title="Report" sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


class Plot:
    """Charts that a notebook shows, and that `save` writes as .svg or .png."""

    def __init__(self, result: dict[str, Any]) -> None:
        self._result = result

    def __repr__(self) -> str:
        return "<Plot: see it in a notebook, or call .save('plot.png')>"

    def save(self, path: str | os.PathLike[str]) -> None:
        save([self._result], path)

    def _repr_svg_(self) -> str:
        return reports.render(self._result, "svg").decode()


def _presenter_of(result: Result) -> Presenter:
    from whyserve.presentation.kinds import presenter_of

    return presenter_of(result)
