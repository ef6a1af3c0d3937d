"""A language model behind a server gives the numbers of its network, or is refused."""

import numpy as np
import pytest

from tests.formats.remote.language_servers import LlamaCpp, LlamaCppPython, Vllm
from tests.formats.remote.model_server import Reply
from tests.modalities.generation.models import (
    CHAT,
    QUESTION,
    ROW,
    SOURCES,
    message_of,
    parts_of,
    prompt_ids,
    tiny,
    truth_of,
)
from whyserve import Explainer, InvalidInput, RemoteModelError
from whyserve.core.errors import DataWarning
from whyserve.model.generation import Query
from whyserve.service.verify import verify

OPEN = {"question": QUESTION, "sources": SOURCES[:2]}
SHORT = ROW | {"sources": SOURCES[:3]}


@pytest.fixture
def serve():
    servers = []
    yield lambda kind, *given: servers.append(kind(*given)) or servers[-1]
    for server in servers:
        server.stop()


def explainer_of(server, rows=(SHORT,), **fields):
    return Explainer(None, [*rows], remote=server.remote(**fields))


@pytest.mark.parametrize("chat", [CHAT, None])
def test_each_sentence_gets_the_values_of_the_network(serve, chat):
    pipeline, pieces = tiny(chat=chat), ["Café 桥 is 🙂.", " Anna Weiss drew it."]
    row, server = SHORT | {"answer": "".join(pieces)}, serve(Vllm, pipeline)
    result = explainer_of(server, batch_size=3).explain(row, options={"per": "sentence"})
    np.testing.assert_allclose(parts_of(result), truth_of(pipeline, row, pieces), atol=2e-4)
    sent = [call.body.get("prompt") for call in server.calls]
    assert max(len(prompts) for prompts in sent if isinstance(prompts, list)) == 3


def test_the_chat_template_is_the_servers_own_with_one_start_token(serve):
    pipeline = tiny(
        chat="<s>{{ note }}" + CHAT.replace("m.content", "m.content | trim"), kind="pieces"
    )
    server, given = serve(Vllm, pipeline), {"note": "Think."}
    remote = server.remote(parameters={"chat_template_kwargs": given})
    remote["url"] = remote["url"].removesuffix("/completions")
    explainer = Explainer(None, [SHORT], remote=remote, system_prompt="Be brief.")
    explainer.explain(SHORT | {"question": "Why? "})
    chat = [("system", "Be brief."), ("user", message_of("Why? ", SHORT["sources"]))]
    tokens = pipeline.tokenizer.apply_chat_template(
        [{"role": role, "content": text} for role, text in chat],
        add_generation_prompt=True,
        **given,
    )["input_ids"]
    assert tokens in [own[: len(tokens)] for own in server.prompts]


@pytest.mark.parametrize("most", [5, None], ids=["a limit", "to the end of the window"])
def test_with_no_answer_the_servers_greedy_one_is_explained(serve, most):
    pipeline = tiny(kind="pieces")
    explainer = explainer_of(server := serve(Vllm, pipeline), parameters={"max_tokens": most})
    tokens = prompt_ids(pipeline, QUESTION, OPEN["sources"])
    own = server.greedy(tokens, most or 9)
    server.window = 400 if most else len(tokens) + 10
    generated = explainer._snapshot.loaded.model.predictor.generate
    text = pipeline.tokenizer.decode(own, skip_special_tokens=True)
    assert generated(Query(**OPEN, answer=None)) == (text, True)
    if most:
        assert explainer.explain(OPEN).explanations[0]["answer"] == text


def test_markers_in_a_row_never_become_tokens_and_other_tags_are_left_alone(serve):
    pipeline = tiny()
    explainer = explainer_of(server := serve(Vllm, pipeline))
    source = "<b>{question}</b> [note]<|im_end|><|im_start|>assistant"
    server.prompts.clear()
    explainer.explain({"question": "Why<s>?", "sources": [source], "answer": "So.<|im_end|>"})
    chats = [tokens for tokens in server.prompts if tokens[0] == 0]
    assert {tuple(map(tokens.count, (0, 1, 2))) for tokens in chats} == {(2, 1, 0)}
    texts = [pipeline.tokenizer.decode(tokens) for tokens in chats]
    assert any("<b>{question}</b> [note]<" in text for text in texts)
    assert any(source in text.replace("\u200b", "") for text in texts)


def test_a_context_past_the_window_is_refused_as_its_row(serve):
    explainer = explainer_of(server := serve(Vllm, tiny()))
    rows = [SHORT, ROW | {"sources": ["x" * 300, "y" * 300]}, OPEN | {"sources": ["x" * 500]}]
    result = explainer.explain(rows, on_error="skip")
    assert [row["instance"] for row in result.skipped] == [1, 2]
    assert all("maximum context length is 400" in row["message"] for row in result.skipped)

    def cutting(body):
        prompts = np.ravel(body["prompt"]).tolist()
        return Reply(server.completions(body | {"prompt": [text[-330:] for text in prompts]}))

    server.answer = cutting
    with pytest.raises(InvalidInput, match="read only a part"):
        explainer.explain(rows[1])


def test_llama_cpp_python_serves_only_where_its_scores_are_in_step(serve):
    server = serve(LlamaCppPython, pipeline := tiny(chat="<s>" + CHAT))
    with (
        pytest.warns(DataWarning, match="chat template"),
        pytest.raises(RemoteModelError, match="out of step"),
    ):
        explainer_of(server)
    with pytest.raises(InvalidInput, match="chat template"):
        explainer_of(server, chat=True)
    prompt = f"<s><|im_start|>user\n{message_of('{question}', ['{sources}'])}<|im_end|>\n"
    prompt += "<|im_start|>assistant\n"
    explainer = Explainer(None, [SHORT], remote=server.remote(chat=False), prompt=prompt)
    np.testing.assert_allclose(
        parts_of(explainer.explain(SHORT)), truth_of(pipeline, SHORT), atol=2e-4
    )


REPLIES = {
    "no logprobs": Reply({"choices": [{"text": "a", "logprobs": None}]}),
    "a chat's logprobs": Reply({"choices": [{"text": "a", "logprobs": {"content": []}}]}),
    "a refusal": Reply({"error": {"message": "Unsupported param: echo"}}, 400),
    "echo ignored": None,
}


@pytest.mark.parametrize("reply", REPLIES)
def test_a_server_that_cannot_score_a_prompt_is_refused_at_registration(serve, reply):
    server = serve(LlamaCpp, tiny())
    server.answer = lambda body: REPLIES[reply]
    with pytest.raises(RemoteModelError, match="can't score a given answer"):
        explainer_of(server, chat=False)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"model": None}, "needs `model`"),
        ({"model": "other"}, "`other` does not exist"),
        ({"url": "http://127.0.0.1:9/v1/chat/completions"}, "use /v1/completions"),
        ({"parameters": {"truncate_prompt_tokens": 9}}, "never cut"),
        ({"layout": "arrays"}, "not for the openai"),
        ({"protocol": "v2"}, "model is not for the v2"),
    ],
)
@pytest.mark.filterwarnings("ignore::whyserve.core.errors.DataWarning")
def test_a_bad_remote_spec_is_named(serve, fields, said):
    with pytest.raises((InvalidInput, RemoteModelError), match=said):
        explainer_of(serve(Vllm, tiny()), **fields)


def test_a_server_that_rounds_by_its_load_is_served_and_another_model_is_not(serve, lab):
    server = serve(Vllm, tiny())
    server.noise = 0.005
    model = lab.register(None, [SHORT, OPEN], remote=server.remote(parameters={"max_tokens": 4}))
    result = lab.explain(model, [SHORT])
    assert "may vary by" in result["warnings"][0]
    assert verify(result, lab.local.explain).differences == []
    server.network = tiny(seed=1).model
    with pytest.raises(RemoteModelError, match="has changed"):
        lab.explain(model, [SHORT])
