"""Tiny random language models, and their log-probabilities as their owners would compute them."""

import itertools
import math
from functools import cache
from unittest.mock import patch

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

QUESTION = "When was the bridge built?"
SOURCES = [
    "The bridge was built in 1874. It is made of stone.",
    "The river floods in spring.",
    "Anna Weiss drew its plans. She was born in 1840. Her father was a miller.",
    "The town has a market on Fridays.",
]
ANSWER = "It was built in 1874. Anna Weiss drew it."
ROW = {"question": QUESTION, "sources": SOURCES, "answer": ANSWER}
WINDOW = 400

CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_MARKERS = ["<|im_start|>", "<|im_end|>", "<s>"]
_SIZES = {
    16: "hidden_size n_embd d_model word_embed_proj_dim",
    32: "intermediate_size ffn_dim n_inner",
    2: "num_hidden_layers n_layer n_layers num_layers num_attention_heads n_head n_heads num_heads "
    "num_key_value_heads num_local_experts",
    8: "head_dim",
    WINDOW: "max_position_embeddings n_positions max_seq_len original_max_position_embeddings",
    0.4: "initializer_range init_std",
}


@cache
def _trained(kind):
    core = Tokenizer(models.BPE())
    if kind == "bytes":
        core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.decoder, letters = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    else:  # as SentencePiece does, it starts a text with a space, and with a start token
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        core.decoder = decoders.Metaspace(prepend_scheme="first")
        core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 2)])
        letters = [*map(chr, range(9, 127)), "é"]
    trainer = trainers.BpeTrainer(
        special_tokens=_MARKERS, initial_alphabet=letters, show_progress=False
    )
    core.train_from_iterator(
        [QUESTION, *SOURCES, ANSWER, "user assistant Context Question"], trainer
    )
    return core.to_str()


def tiny(model_type="llama", chat=CHAT, kind="bytes", config=None, seed=0, **settings):
    """A pipeline with these settings."""
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained(kind)),
        eos_token="<|im_end|>",
        bos_token="<s>",
        chat_template=chat,
        model_input_names=["input_ids", "attention_mask"],
    )
    usual = transformers.AutoConfig.for_model(model_type).to_dict()
    fields = {
        name: size for size, names in _SIZES.items() for name in names.split() if name in usual
    }
    fields |= {
        "vocab_size": len(tokenizer),
        "bos_token_id": 2,
        "eos_token_id": 1,
        "pad_token_id": 1,
    }
    with patch("huggingface_hub.constants.HF_HUB_OFFLINE", True):  # GPT-Neo looks for a kernel
        network = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(model_type, **fields | (config or {}))
        )
    rng = np.random.default_rng(seed)  # torch's own draws may change with its release
    for _, weights in sorted(network.named_parameters()):
        if weights.ndim > 1:
            weights.data = torch.tensor(rng.normal(0, 0.4, weights.shape), dtype=torch.float32)
    settings = {"max_new_tokens": 8} | settings
    return transformers.pipeline(
        "text-generation", network.eval(), tokenizer=tokenizer, device="cpu", **settings
    )


def message_of(question, sources):
    return "Context: " + "\n\n".join(sources) + f"\n\nQuestion: {question}"


def prompt_ids(pipeline, question, sources):
    tokenizer, message = pipeline.tokenizer, message_of(question, sources)
    if not tokenizer.chat_template:
        return tokenizer(f"{message}\nAnswer:\n")["input_ids"]
    chat = [{"role": "user", "content": message}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]


def token_scores(network, prompt, answer):
    """From one plain call."""
    with torch.no_grad():
        logits = network(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
    return logits.double().log_softmax(dim=1)[range(len(answer)), answer].numpy()


def scores_of(pipeline, question, sources, pieces):
    """The log-probability of each piece of an answer. Each must start a token."""
    tokens = [pipeline.tokenizer(p, add_special_tokens=False)["input_ids"] for p in pieces]
    prompt = prompt_ids(pipeline, question, sources)
    scores = token_scores(pipeline.model, prompt, [*itertools.chain(*tokens)])
    return np.add.reduceat(scores, np.cumsum([0, *map(len, tokens[:-1])]))


def shapley(value, count):
    """By the formula, for a function of the present players' positions. Shape (players, ...)."""
    value, everyone = cache(value), range(count)
    return np.array(
        [
            sum(
                (value(tuple(sorted({*others, player}))) - value(others))
                / math.comb(count - 1, size)
                for size in everyone
                for others in itertools.combinations(sorted({*everyone} - {player}), size)
            )
            / count
            for player in everyone
        ]
    )


def truth_of(pipeline, row, pieces=None):
    """Each source's Shapley value for each piece of the answer, shape (pieces, sources)."""

    def value(present):
        sources = [row["sources"][at] for at in present]
        return scores_of(pipeline, row["question"], sources, pieces or [row["answer"]])

    return shapley(value, len(row["sources"])).T


def parts_of(result, field="attribution"):
    """One list for each explanation."""
    return [[part[field] for part in e["attributions"][0]["parts"]] for e in result["explanations"]]
