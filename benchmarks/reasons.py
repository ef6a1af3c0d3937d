"""What reasons add to an explanation, with a decision and wording as a lender has them."""

import time

from benchmarks.harness import Measurement, in_turns
from tests.support.data import credit, credit_pipeline
from whyserve import Explainer


def run():
    table = credit()[0]
    wording = {name: {"text": f"{name} of {{value}} is too low"} for name in table}
    decision = {"output": "bad", "threshold": 0.3, "adverse": "above"}
    explainer = Explainer(credit_pipeline(), table, decision=decision, reasons=wording)

    def timed(batches, **fields):
        def milliseconds():
            start = time.process_time()
            for rows in batches:
                explainer.explain(rows, progress=False, **fields)
            return (time.process_time() - start) / len(batches) * 1e3

        return milliseconds

    single = table[:100].astype(object).where(table.notna(), None).to_dict("records")
    for work, batches in {"one row": single, "1,000 rows": [table[:1000]]}.items():
        ours, plain = in_turns(
            {"with": timed(batches, reasons={}), "without": timed(batches)}
        ).values()
        yield Measurement(f"{work}, with four reasons", "ms of CPU", ours, {"with none": plain})
