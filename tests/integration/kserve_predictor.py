"""A predictor on KServe's own model server. It runs in KServe's environment."""

import argparse

import joblib
import kserve
import uvicorn
from kserve.utils.utils import get_predict_input, get_predict_response


class Predictor(kserve.Model):
    def __init__(self, name, path):
        super().__init__(name)
        self.model = joblib.load(path)
        self.ready = True

    def predict(self, payload, headers=None):
        scores = self.model.predict_proba(get_predict_input(payload))
        return get_predict_response(payload, scores, self.name)


class LoopbackConfig(uvicorn.Config):
    """KServe has no setting for the address that it listens on."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options | {"host": "127.0.0.1"})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(parents=[kserve.model_server.parser])
    parser.add_argument("--model_file")
    flags = parser.parse_args()
    uvicorn.Config = LoopbackConfig
    server = kserve.ModelServer(http_port=flags.http_port, enable_grpc=False)
    server.start([Predictor(flags.model_name, flags.model_file)])
