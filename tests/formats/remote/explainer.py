from tests.support.servers import WHYSERVE, Process, Server, free_port


class Explainer(Server):
    """Started as KServe starts a container: its own flags come after the manifest's args."""

    def __init__(self, name, predictor, *arguments, env=None):
        port = free_port()
        added = ["--model_name", name, "--predictor_host", predictor, "--http_port", port]
        Process.__init__(self, [*WHYSERVE, *arguments, *added, "--workers", 1], env)
        self.connect(port)
