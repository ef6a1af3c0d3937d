"""Probe and call an explainer with KServe's own client: URL MODEL BODY. Prints the reply."""

import asyncio
import json
import sys

from kserve import InferenceRESTClient, RESTConfig


async def explain(url, name, body):
    client = InferenceRESTClient(RESTConfig(protocol="v1", timeout=120))
    assert await client.is_model_ready(url, name) is True
    return await client.explain(url, name, json.loads(body))


if __name__ == "__main__":
    print(json.dumps(asyncio.run(explain(*sys.argv[1:]))))
