"""Average the Shapley values of a row's games over the background, from its tables of mixes."""

from collections.abc import Callable

import numpy as np

from whyserve.core.arrays import Floats, Ints, batches, of_outputs
from whyserve.core.method import Attribution, Context
from whyserve.games.background import background_mean
from whyserve.games.mixing.mixes import Mixes

# From a table's cells to the sum of its games' values, shape (outputs, players).
Solver = Callable[[Floats, Ints], Floats]


def explain_mixed(
    context: Context, mixed: Context, solve: Solver, rows: Floats, outputs: Ints
) -> Attribution:
    mixes, encoding = Mixes.of(mixed), mixed.model.encoding
    # Predictions come from the library, so that the residual checks all that was parsed.
    values = np.zeros((*outputs.shape, len(context.players)))
    predictions = np.empty((len(rows), len(context.model.outputs)))
    for batch in batches(len(rows), len(encoding.source)):
        encoded = np.empty((len(rows[batch]), len(encoding.source)))
        for table in mixes.tables(mixed, rows[batch]):
            values[batch][table.row] += solve(table.cells, outputs[batch][table.row])
            encoded[table.row] = mixes.encoded_row(table)
        predictions[batch] = (
            context.model.score_rows(rows[batch], context.units)
            if encoding.is_parsed
            else mixed.model.score(encoded, context.units)
        )
    return Attribution(
        values=values / len(context.background),
        prediction=of_outputs(predictions, outputs),
        base_value=background_mean(context)[outputs],
        exact=np.ones(len(rows), dtype=bool),
    )
