"""The modules that hold the log's statements. Each imports SQLAlchemy, so it loads at first use."""

from typing import TYPE_CHECKING

from whyserve.core.heavy import OnFirstUse

__all__ = ["appending", "erasing", "events", "monitors", "outcomes", "queries", "scanning"]

if TYPE_CHECKING:
    from whyserve.decisions import appending, erasing, events, monitors, outcomes, queries, scanning
else:
    globals().update({name: OnFirstUse(f"whyserve.decisions.{name}") for name in __all__})
