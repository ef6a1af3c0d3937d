"""Turn answers into the JSON of a result. Nothing here changes a number or is in a cache key."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from whyserve.core.ids import RowId
from whyserve.core.inputs import Metadata, Skipped
from whyserve.core.periods import moment_of
from whyserve.core.wording import counted
from whyserve.modalities import modality_of
from whyserve.modalities.players import players_of
from whyserve.modalities.vocabulary import OutOfVocabulary, warnings_by_row
from whyserve.model.method import Method
from whyserve.results import KINDS
from whyserve.results.answers import NO_ANSWERS, as_json, read_note
from whyserve.results.kind import DatasetKind, Presentation, RowKind
from whyserve.results.part import Part
from whyserve.results.reasons import Reasoner, ReasonsRequest
from whyserve.results.served import SERVED_DIFFERS, SERVED_UNCHECKED, scored_entries, served_differs
from whyserve.results.terms import ModelTerms
from whyserve.results.totals import Totals

Json = dict[str, Any]  # a result, or its header: a result with no rows in it yet

_LOOKS_LIKE_A_TOTAL = "This row looks like a total of other rows. If it is, delete it."
_RIVAL_UNSEEN = "Its row in `against` has a category that was not seen at registration."
_RECORDED_BEFORE = (
    "A row with this id and time was recorded before, with other values or by another version. "
    "That record stands."
)


@dataclass
class Listed:
    """What a result lists for some of its rows, as JSON values."""

    entries: list[Json] = field(default_factory=list)
    instances: list[Json | None] = field(default_factory=list)  # None for a skipped row
    ids: list[Any] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    against: list[Json | None] = field(default_factory=list)

    def extend(self, following: Listed) -> None:
        for name, own in vars(self).items():
            own += getattr(following, name)


class View:
    """Presents answers as the request in a result's header asks, without the model's version."""

    def __init__(self, header: Json, terms: ModelTerms, method: Method[Any]) -> None:
        request, modality = header["request"], modality_of(terms.schema)
        self.header, self.kind = header, KINDS[method.result_kind]
        self.is_sampled = method.is_sampled
        # A summary is about all its rows together, with no entry for each.
        self.is_summary = isinstance(self.kind, DatasetKind) or "group_by" in request
        reasons = request["reasons"] and Reasoner(ReasonsRequest(**request["reasons"]), terms)
        self.presentation = Presentation(
            terms,
            modality,
            players_of(terms.schema, request["groups"], request.get("by")),
            request["top_k"],
            request["summarize"],
            reasons,
            method.shares,
        )

    def totals(self, part: Part) -> Totals:
        """The warnings, details and sums of a part. Those of several parts add up."""
        inputs, totals = part.inputs, Totals()
        if self.header["request"]["instances"] is not None:  # or else they are the stored rows
            schema = self.presentation.terms.schema
            totals.add_out_of_vocabulary(OutOfVocabulary.of(schema, inputs.batch))
        shared = read_note(part.answers.shared)
        totals.details = shared.get("details", {})
        if isinstance(self.kind, DatasetKind):
            totals.add_dataset(shared["warnings"], part.cached[0])
            return totals
        assert isinstance(self.kind, RowKind)
        totals.rows, instances = inputs.count, inputs.instances.tolist()
        for text in shared.get("warnings", ()) if instances else ():
            totals.warn(text, instances)
        for instance, note in zip(instances, part.answers.notes, strict=True):
            for text in read_note(note).get("warnings", ()) if b'"warnings"' in note else ():
                totals.warn(text, [instance])
        for at, texts in self._of_request(part).items():
            for text in texts:
                totals.warn(text, [instances[at]])
        if instances:
            self.kind.add_totals(totals, part, self.presentation)
        totals.add_skipped([entry["instance"] for entry in inputs.skipped])
        return totals

    def listed(self, part: Part, *, with_rows: bool = True) -> Listed:
        """A job's summary doesn't send its rows back, so it passes `with_rows=False`."""
        inputs, kind = part.inputs, self.kind
        shown = self.presentation.modality.show(inputs.batch) if with_rows and len(inputs) else []
        entries: list[Any] = []
        if isinstance(kind, DatasetKind):
            entries, top_k = read_note(part.answers.notes[0])["entries"], self.presentation.top_k
            entries = kind.top(entries, top_k) if top_k else entries
            time_column = self.header["request"].get("time_column")
            for instance, known in zip(shown, inputs.metadata or (), strict=False):
                instance |= known.get("attributes", {})
                if time_column and instance.get(time_column) is None:
                    instance[time_column] = moment_of(known["time"])
        elif self.is_summary:
            for instance, cohort in zip(shown, inputs.cohorts or (), strict=False):
                instance[self.header["request"]["group_by"]] = cohort
        elif shown:
            entries = [entry for own, _ in self._entries(part, shown) for entry in own]
        against = self._rivals(part) if shown else []
        listed = Listed(entries, [*shown], inputs.ids or [], [*inputs.skipped], [*against])
        return _with_gaps(listed, inputs.instances.tolist()) if with_rows else listed

    def storable(self, part: Part) -> Part:
        """Without the `reference` that a request's own background gave, since that quotes rows of
        other people, where their erasure wouldn't look.
        """
        if self.header["background"]["name"] or b'"reference"' not in part.answers.shared:
            return part
        (shared := read_note(part.answers.shared))["details"].pop("reference", None)
        return replace(part, answers=replace(part.answers, shared=as_json(shared)))

    def single_rows(self, part: Part) -> Iterator[tuple[int, RowId | None, Json]]:
        """Each row's place, its id, and all that a result says of that row alone."""
        inputs, shared = part.inputs, read_note(self.storable(part).answers.shared)
        shown, logged = self.presentation.modality.show(inputs.batch), self._of_request(part)
        rivals = self._rivals(part)
        for at, (entries, warnings) in enumerate(self._entries(part, shown) if shown else ()):
            row = {
                self.kind.section: entries,
                "instance": shown[at],
                "against": rivals[at : at + 1],
                "details": shared["details"],
                "warnings": [*shared["warnings"], *warnings, *logged.get(at, ())],
                "metadata": inputs.metadata[at] if inputs.metadata else {},
            }
            yield int(inputs.instances[at]), inputs.ids[at] if inputs.ids else None, row

    def row_warnings(self, part: Part) -> dict[int, list[str]]:
        """The warnings of each row that has any, by position, but for those about its reasons."""
        answers = part.answers
        warned = warnings_by_row(self.presentation.terms.schema, part.inputs.batch)
        for at in part.inputs.instances.searchsorted(part.inputs.sum_rows).tolist():
            warned[at] = [_LOOKS_LIKE_A_TOTAL, *warned.get(at, ())]
        of_all = read_note(answers.shared).get("warnings")
        for at, note in enumerate(answers.notes):
            own = read_note(note)["warnings"] if b'"warnings":["' in note else ()
            if own or of_all:
                warned[at] = [*warned.get(at, ()), *(of_all or ()), *own]
        for at, texts in self._of_request(part).items():
            warned[at] = [*warned.get(at, ()), *texts]
        return warned

    def _rivals(self, part: Part) -> list[Json]:
        rivals = part.inputs.batch.rivals
        return self.presentation.modality.show(rivals) if rivals else []

    def _of_request(self, part: Part) -> dict[int, list[str]]:
        """By position, the warnings about rivals, and about rows that were served elsewhere."""
        terms, table, rivals = self.presentation.terms, part.answers.table, part.inputs.batch.rivals
        unseen = warnings_by_row(terms.schema, rivals) if rivals else {}
        warned = {at: [_RIVAL_UNSEEN] for at in unseen}
        for at, known in enumerate(part.inputs.metadata or ()):
            if (stamp := part.stamps and part.stamps[at]) and stamp[2]:
                warned.setdefault(at, []).append(_RECORDED_BEFORE)
            if "served_score" in known and table.shape[1]:
                entries = scored_entries(table[at], terms)
                asked = self.header["units"], terms.outputs, terms.task
                if (differs := served_differs(known["served_score"], entries, *asked)) is not False:
                    warned.setdefault(at, []).append(
                        SERVED_DIFFERS if differs else SERVED_UNCHECKED
                    )
        return warned

    def _entries(self, part: Part, shown: list[Json]) -> Iterator[tuple[list[Json], list[str]]]:
        assert isinstance(self.kind, RowKind)
        ids, places = part.inputs.ids, part.inputs.instances.tolist()
        found = self.kind.entries(part.answers, shown, self.presentation)
        warned = self.row_warnings(part)
        for at, (own, warnings) in enumerate(found):
            for entry in own:
                if warnings or at in warned:
                    entry["warnings"] = [*dict.fromkeys([*warned.get(at, ()), *warnings])]
                entry["instance"], entry["cached"] = places[at], part.cached[at]
                if ids:
                    entry["id"] = ids[at]
                if stamp := part.stamps and part.stamps[at]:
                    entry["record_id"], entry["created_at"] = stamp[:2]
                if known := part.inputs.metadata and part.inputs.metadata[at]:
                    entry |= _said_of_row(known)
            yield own, warnings


class Reply:
    """A whole result, held as arrays until its JSON is asked for."""

    def __init__(self, view: View, header: Json, id_column: str) -> None:
        """`header` is the view's, with what belongs to this request alone."""
        self.view, self.header, self.id_column = view, header, id_column
        self.parts: list[Part] = []
        self.totals = Totals()

    @property
    def nbytes(self) -> int:
        return sum(part.answers.nbytes + part.inputs.batch.nbytes for part in self.parts)

    def add(self, part: Part) -> None:
        totals = self.view.totals(part)
        if self.parts:
            self.totals.merge(totals)
        else:
            self.totals = totals
        self.parts.append(replace(part, answers=NO_ANSWERS) if part.inputs.cohorts else part)

    def take_recorded(self, parts: list[Part]) -> None:
        """Its parts with their stamps. Rows with their own times may have met earlier records."""
        self.parts = [] if parts[0].inputs.metadata is not None else parts
        for part in () if self.parts else parts:
            self.add(part)

    def result(self) -> Json:
        listed, *following = map(self.view.listed, self.parts)
        for more in following:
            listed.extend(more)
        return self._listing(listed)

    def summary(self) -> Json:
        """The result without its rows."""
        return self._listing(Listed())

    def pages(self) -> Iterator[Json]:
        """The result for each part in turn, each with the warnings and summary of all."""
        if self.view.is_summary:
            return iter([self.result()])
        return (self._listing(self.view.listed(part)) for part in self.parts)

    def _listing(self, listed: Listed) -> Json:
        return assemble(self.header, self.view.kind.section, listed, self.totals)


def assemble(header: Json, section: str, listed: Listed, totals: Totals) -> Json:
    """A result that lists some rows. `totals` may cover more, as for one page of a job."""
    request = dict(header["request"])
    if request["instances"] is not None:
        request["instances"] = listed.instances
    if "against" in request:
        request["against"] = listed.against
    if "ids" in request:
        request["ids"] = listed.ids
    warnings = [*header["warnings"], *totals.warnings()]
    result: Json = header | {"details": totals.details, "warnings": warnings, "request": request}
    if totals.cached is not None:
        result["cached"] = totals.cached
        if listed.skipped:
            warnings.append(f"{counted(len(listed.skipped), 'row')} left out; `skipped` says why.")
    elif request["summarize"]:
        result["importances"] = totals.importances()
        result["details"] = totals.details | {"summary": totals.summary()}
    if mismatches := totals.warned_counts.get(SERVED_DIFFERS):
        result["details"] = result["details"] | {"score_mismatches": mismatches}
    result[section] = listed.entries
    if "group_by" in request:
        result["cohorts"] = totals.cohort_entries()
    if listed.skipped or "skipped" in header:
        result["skipped"] = listed.skipped
    return result


def _said_of_row(known: Metadata) -> Json:
    time = {"time": moment_of(known["time"])} if "time" in known else {}
    return time | ({"served_score": known["served_score"]} if "served_score" in known else {})


def _with_gaps(listed: Listed, places: list[int]) -> Listed:
    """Give each skipped row its place among the instances and the ids, so that it replays."""
    if not listed.skipped:
        return listed
    rows = dict(zip(places, listed.instances, strict=True))
    ids = dict(zip(places, listed.ids, strict=False))
    ids |= {row["instance"]: row["id"] for row in listed.skipped if row["id"] is not None}
    order = sorted([*places, *(row["instance"] for row in listed.skipped)])
    rivals = dict(zip(places, listed.against, strict=False))
    return replace(
        listed,
        instances=[rows.get(at) for at in order],
        against=[rivals.get(at) for at in order],
        ids=[ids.get(at, at) for at in order],
    )
