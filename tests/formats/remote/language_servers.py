"""Mocks of servers with OpenAI's route for completions, around a real tokenizer and network.

Each keeps the checks and the oddities that its original's source has.
"""

from itertools import accumulate

import numpy as np
import torch

from tests.formats.remote.model_server import ModelServer, Reply
from tests.modalities.generation.models import WINDOW

MODEL = "tiny"

_FIELDS = {"model", "prompt", "echo", "logprobs", "max_tokens", "n", "seed", "stop", "stream"}
_FIELDS |= {"temperature", "top_p", "top_k", "add_special_tokens", "chat_template_kwargs"}


class Refusal(Exception):
    pass


class Vllm(ModelServer):
    """After vllm/entrypoints: the requests for completions and for tokens, and their replies."""

    def __init__(self, pipeline):
        super().__init__()
        self.tokenizer, self.network, self.window = pipeline.tokenizer, pipeline.model, WINDOW
        self.routes = {
            "/v1/completions": self.completions,
            "/tokenize": self.tokenize,
            "/detokenize": lambda body: {"prompt": self.tokenizer.decode(body["tokens"])},
        }
        self.prompts = []  # each as its tokens
        self.noise, self._rng = 0.0, np.random.default_rng(0)

    def remote(self, **fields):
        url = f"http://127.0.0.1:{self.server_port}/v1/completions"
        return {"url": url, "protocol": "openai", "model": MODEL} | fields

    def reply_to(self, path, body):
        if path not in self.routes:
            return Reply({"detail": "Not Found"}, 404)
        try:
            if body.get("model") != MODEL:
                raise Refusal(f"The model `{body.get('model')}` does not exist.", 404)
            return self.answer(body) or Reply(self.routes[path](body))
        except Refusal as refusal:
            message, status = (*refusal.args, 400)[:2]
            return Reply({"error": {"message": message, "param": None, "code": status}}, status)

    def tokenize(self, body):
        if "messages" not in body:
            tokens = self.encode(body["prompt"], body)
        elif not self.tokenizer.chat_template:
            raise Refusal("You must provide a chat template if the tokenizer does not define one.")
        else:
            tokens = self.tokenizer.apply_chat_template(
                body["messages"],
                add_generation_prompt=body.get("add_generation_prompt", True),
                **body.get("chat_template_kwargs", {}),
            )["input_ids"]
        return {"count": len(tokens), "max_model_len": self.window, "tokens": tokens}

    def encode(self, text, body):
        adds = body.get("add_special_tokens", True)
        return self.tokenizer(text, add_special_tokens=adds)["input_ids"]

    def completions(self, body):
        # vLLM only logs a field that it doesn't know, and this draws no random answers.
        assert body.keys() <= _FIELDS
        assert (body["temperature"], body.get("n", 1), body.get("stream", False)) == (0, 1, False)
        prompts, most = body["prompt"], body.get("max_tokens", 16)
        prompts = [prompts] if isinstance(prompts, str) else prompts
        if not all(prompts):
            raise Refusal("Either prompt or prompt_embeds must be provided and non-empty.")
        if most < 1 - bool(body.get("echo")):
            raise Refusal(f"max_tokens must be at least 1, got {most}.")
        if not 0 <= body.get("logprobs", 0) <= 20:
            raise Refusal("Requested logprobs is greater than max allowed: 20")
        tokens = [self.encode(prompt, body) for prompt in prompts]
        self.check_window(max(map(len, tokens)), most)
        self.prompts += tokens
        new = [self.greedy(own, most) for own in tokens]
        each = enumerate(zip(prompts, tokens, new, strict=True))
        choices = [self.choice(body, *own) | {"index": at} for at, own in each]
        usage = {"prompt_tokens": sum(map(len, tokens)), "completion_tokens": sum(map(len, new))}
        return {"choices": choices, "usage": usage}

    def check_window(self, length, most):
        if length + most > self.window:
            raise Refusal(
                f"This model's maximum context length is {self.window} tokens. However, you "
                f"requested {most} output tokens and your prompt contains at least "
                f"{self.window - most + 1} input tokens."
            )

    def scores(self, tokens):
        """After each token, the log-probability of every other."""
        with torch.no_grad():
            return self.network(torch.tensor([tokens])).logits[0].log_softmax(dim=1).numpy()

    def greedy(self, tokens, most):
        """The end token is counted and listed, though the text lacks it."""
        new = []
        while len(new) < most and self.tokenizer.eos_token_id not in new:
            new.append(int(self.scores(tokens + new)[-1].argmax()))
        return new

    def choice(self, body, prompt, tokens, new):
        text, logprobs = self.tokenizer.decode(new, skip_special_tokens=True), None
        if body.get("logprobs") is not None:
            listed = self.listed(tokens, new, body.get("echo"))
            # Each token is decoded alone, so a part of a letter takes one place in the offsets.
            names = [self.tokenizer.decode([token]) for token, _ in listed]
            scores = [s and float(s + self.noise * self._rng.normal()) for _, s in listed]
            offsets = [*accumulate(map(len, names[:-1]), initial=0)]
            logprobs = {"tokens": names, "token_logprobs": scores, "text_offset": offsets}
        reason = "stop" if self.tokenizer.eos_token_id in new else "length"
        text = prompt + text if body.get("echo") else text
        return {"text": text, "logprobs": logprobs, "finish_reason": reason}

    def listed(self, tokens, new, echo):
        whole, table = tokens + new, self.scores(tokens + new)
        listed = [(token, table[at - 1, token] if at else None) for at, token in enumerate(whole)]
        return listed if echo else listed[len(tokens) :]


class LlamaCppPython(Vllm):
    """After release 0.3.16. It takes one prompt a call, and doesn't show its chat template."""

    def __init__(self, pipeline):
        super().__init__(pipeline)
        self.routes = {"/v1/completions": self.completions}

    def completions(self, body):
        assert body["max_tokens"] > 0  # or it would write to the end of its window
        if not isinstance(body["prompt"], str):
            raise Refusal("", 500)
        return super().completions(body)

    def greedy(self, tokens, most):
        return [t for t in super().greedy(tokens, most) if t != self.tokenizer.eos_token_id]

    def listed(self, tokens, new, echo):
        """An echo leaves out the start token, and its scores stay in step only if there is one."""
        if not echo:
            return super().listed(tokens, new, echo)
        start = self.tokenizer.bos_token_id
        whole, table = tokens[tokens[0] == start :] + new, self.scores(tokens + new[:-1])
        listed = [(t, row[t]) for t, row in zip(whole, table, strict=False) if t != start]
        return [(listed[0][0], None), *listed[1:]]


class LlamaCpp(LlamaCppPython):
    """llama.cpp's own server and Ollama answer as if `echo` had not been asked for."""

    def completions(self, body):
        return super().completions(body | {"echo": False})
