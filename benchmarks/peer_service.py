"""What users write by hand: FastAPI around shap. The serving benchmark starts it."""

import os
from functools import cache
from typing import Any

import joblib
import numpy as np
import pandas as pd
import shap
from fastapi import FastAPI, Response
from orjson import dumps
from pydantic import BaseModel

app = FastAPI()


class Body(BaseModel):
    model_id: str
    instances: list[dict[str, Any]]


@cache
def loaded(model_id):
    model, background = joblib.load(os.path.join(os.environ["PEER_MODELS"], model_id))
    if not hasattr(model, "steps"):
        return _as_array, shap.TreeExplainer(model, background), list(background)

    def encode(instances):
        return model[:-1].transform(pd.DataFrame(instances).fillna(np.nan))

    explainer = shap.TreeExplainer(model[-1], model[:-1].transform(background))
    return encode, explainer, list(model[:-1].get_feature_names_out())


def _as_array(instances):
    return np.array([list(row.values()) for row in instances], dtype=float)


@app.post("/explain")
async def explain(body: Body):
    encode, explainer, names = loaded(body.model_id)
    values = explainer.shap_values(encode(body.instances), check_additivity=False)
    rows = [dict(zip(names, row, strict=True)) for row in values.tolist()]
    return Response(dumps(rows), media_type="application/json")


@app.post("/empty")
async def empty():
    return {}
