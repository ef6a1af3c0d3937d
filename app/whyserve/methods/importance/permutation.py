"""Permutation importance: how much worse the model does when one player's values are replaced."""

from collections.abc import Iterator
from itertools import groupby, islice, product

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.methods.importance.correlation import correlated_groups, correlation_warnings
from whyserve.methods.importance.dataset import Mixer, in_fixed_order, training_warnings
from whyserve.methods.importance.metrics import METRIC_HELP, Metric, Scorer, resolve_metric
from whyserve.methods.importance.ranking import RANKING_METRICS
from whyserve.methods.importance.replacements import Replace, donor_rows
from whyserve.methods.intervals import widened_stderr
from whyserve.methods.marginals import row_ids
from whyserve.model.method import Context, DatasetMethod, Importance, Options, Scope

STACKED_PREDICTIONS = 2**19


class PermutationOptions(Options):
    replace: Replace = Field(
        "shuffle",
        description="Shuffle a feature among the rows, set it to zero, or draw it at random "
        "from its range or categories.",
    )
    metric: Metric | None = Field(None, description=METRIC_HELP)
    repeats: int = Field(5, ge=1, le=1000, description="How often to shuffle or draw.")

    @property
    def trials(self) -> int:
        return 1 if self.replace == "zero" else self.repeats


class Permutation(DatasetMethod[PermutationOptions]):
    name = "permutation"
    summary = "The loss in a metric when one feature is shuffled, zeroed or drawn at random."
    options = PermutationOptions

    def resolve(
        self, scope: Scope, options: PermutationOptions, has_labels: bool
    ) -> PermutationOptions:
        metric = resolve_metric(scope, options.metric, has_labels)
        return options.model_copy(update={"metric": metric})

    def needs_queries(self, options: PermutationOptions) -> bool:
        return options.metric in RANKING_METRICS

    def cost(self, scope: Scope, options: PermutationOptions) -> float:
        return 1 + len(scope.players) * options.trials

    def measure(
        self,
        context: Context,
        options: PermutationOptions,
        instances: Batch,
        labels: Floats | None,
        outputs: Ints | None,
    ) -> Importance:
        context, rows = context.unpack(instances)
        metric = resolve_metric(context, options.metric, labels is not None)
        by_query = metric in RANKING_METRICS
        rows, labels, queries = in_fixed_order(context, rows, labels, by_query=by_query)
        scorer = Scorer(context, metric, rows, labels, queries, outputs)
        donors, warnings = donor_rows(context, options.replace, rows)
        total, squares = np.zeros((2, len(scorer.names), len(context.players)))
        for player, predictions in _trials(context, options, rows, queries, donors, scorer):
            loss = scorer.loss(scorer.score(predictions))
            total[:, player] += loss
            squares[:, player] += loss**2
        count, stderr = options.trials, None
        if count > 1:
            variance = (squares - total**2 / count).clip(0) / (count - 1)
            stderr = widened_stderr(variance / count, count - 1)
        elif options.replace != "zero":
            warnings.append("One repeat gives no standard errors. Raise `repeats`.")
        groups = correlated_groups(context, rows)
        details = scorer.details | {
            "baseline": [
                {"output": name, "score": score}
                for name, score in zip(scorer.names, scorer.baseline.tolist(), strict=True)
            ],
            "correlated": groups,
        }
        warnings += scorer.warnings + correlation_warnings(groups)
        warnings += training_warnings(context, instances.values)
        return Importance(total / count, scorer.names, stderr, details, warnings)


def _trials(
    context: Context,
    options: PermutationOptions,
    rows: Floats,
    queries: Ints | None,
    donors: Floats,
    scorer: Scorer,
) -> Iterator[tuple[int, Floats]]:
    """The predictions of each player's each repeat. Many are stacked into one model call."""
    mixer = Mixer(context, rows, donors, scorer.units)
    trials = product(range(len(context.players)), range(options.trials))
    while stack := list(islice(trials, max(1, STACKED_PREDICTIONS // scorer.predictions.size))):
        plans = []
        for player, its_trials in groupby(stack, key=lambda trial: trial[0]):
            positions = context.players.positions(player)
            own, offered = rows[:, positions], donors[:, positions]
            rngs = (np.random.default_rng([context.seed, repeat, 1]) for _, repeat in its_trials)
            drawn = [_draw(rng, options.replace, own, len(donors), queries) for rng in rngs]
            changes = _changes(own, offered, np.array(drawn))
            plans.append((player, *changes))
        players, which_rows, which_donors, places = zip(*plans, strict=True)
        counts = list(map(len, which_rows))
        scored = mixer.replacing_one(
            np.repeat(players, counts), np.concatenate(which_rows), np.concatenate(which_donors)
        )
        parts = np.split(scored, np.cumsum(counts)[:-1])
        for player, part, its_places in zip(players, parts, places, strict=True):
            known = np.concatenate([scorer.predictions, part])
            for place in its_places:
                yield player, known[place]


def _draw(
    rng: np.random.Generator, replace: Replace, own: Floats, donors: int, queries: Ints | None
) -> Ints:
    """Each row's donor. Players share a repeat's seed, which makes their differences less noisy.

    A player that is the same throughout each query, such as the user, must stay so. Else it would
    add noise to the order, and look important though it only ever moves a query's scores together.
    """
    if replace == "shuffle":
        return rng.permutation(len(own)) if queries is None else _from_one_query(rng, queries)
    drawn = rng.integers(donors, size=len(own))
    if queries is None:
        return drawn
    ids, leaders = row_ids(own), np.unique(queries, return_index=True)[1][queries]
    return drawn[leaders] if (ids == ids[leaders]).all() else drawn


def _from_one_query(rng: np.random.Generator, queries: Ints) -> Ints:
    """Shuffle the queries, and deal each one's rows at random to the query that took its place."""
    sizes = np.bincount(queries)
    starts = sizes.cumsum() - sizes
    givers, takers = (np.lexsort((rng.random(len(queries)), queries)) for _ in range(2))
    own, drawn = queries[takers], np.empty_like(takers)
    other = rng.permutation(len(sizes))[own]
    drawn[takers] = givers[starts[other] + (np.arange(len(own)) - starts[own]) % sizes[other]]
    return drawn


def _changes(own: Floats, offered: Floats, drawn: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct (row, donor) pairs that change a row: only those need a prediction.

    Also gives each entry of `drawn` its place among the intact rows followed by these pairs.
    """
    count = len(own)
    ids = row_ids(np.concatenate([own, offered]))
    received = ids[count:][drawn]
    changed = received != ids[:count]
    places = np.tile(np.arange(count), (len(drawn), 1))
    pairs, inverse = np.unique((received * count + places)[changed], return_inverse=True)
    places[changed] = count + inverse
    donor_with = np.empty(ids.max() + 1, dtype=np.intp)
    donor_with[ids[count:]] = np.arange(len(offered))
    return pairs % count, donor_with[pairs // count], places
