"""A lender's model, and its applicants."""

from tests.support.data import credit, credit_pipeline
from tests.support.lab import as_json

TABLE = credit()[0]
DECISION = {"output": "bad", "threshold": 0.3, "above": "decline", "below": "approve"}


def register_lender(registry, model_id="credit", **spec):
    spec = {"decision": DECISION, "id_column": "applicant", "background": 20} | spec
    return registry.register(model_id, credit_pipeline(), TABLE.assign(applicant="x"), **spec)


def named(table):
    return table.assign(applicant=[f"row-{at}" for at in table.index])


def applicants(start, stop):
    return as_json(TABLE[start:stop])
