"""Tiny random classifiers of many architectures, each with a tokenizer of its family's kind."""

from unittest.mock import patch

import numpy as np
import torch
import transformers
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

POSITIONS = 40

_WORDS = ["the", "film", "is", "was", "lovely", "slow", "awful", "dull", "and", "not", "good"]
_LETTERS = "abcdefghijklmnopqrstuvwxyz.,!':)"
_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
# The tokens around one text, and around a pair.
_TEMPLATES = {
    "encoder": ("<s> $A </s>", "<s> $A </s> $B:1 </s>:1"),
    "untyped": ("<s> $A </s>", "<s> $A </s> </s> $B </s>"),
    "t5": ("$A </s>", "$A </s> $B </s>"),
    "xlnet": ("$A </s> <s>:1", "$A </s> $B:1 </s>:1 <s>:1"),
    "gpt": ("$A", "$A $B"),
    "llama": ("<s> $A", "<s> $A <s> $B"),
    "pad ends": ("<s> $A </s>", "<s> $A </s> $B </s>"),
}
_SIZES = {
    16: "hidden_size d_model n_embd dim embedding_size emb_dim pooler_hidden_size true_hidden_size "
    "intra_bottleneck_size input_embedding_size output_embedding_size",
    32: "intermediate_size hidden_dim d_ff d_inner n_inner ffn_dim encoder_ffn_dim decoder_ffn_dim "
    "moe_intermediate_size",
    2: "num_hidden_layers n_layer n_layers num_layers num_decoder_layers encoder_layers "
    "decoder_layers num_attention_heads n_head n_heads num_heads encoder_attention_heads "
    "decoder_attention_heads num_key_value_heads num_local_experts num_experts_per_tok",
    8: "head_dim d_kv d_head attention_window",
    4: "rotary_dim",
    POSITIONS: "max_position_embeddings n_positions max_seq_len",
    0.3: "initializer_range init_std",
}
_T5 = {"decoder_start_token_id": 1}

# By model type: the kind of its tokenizer, and what its configuration needs.
ARCHITECTURES = {
    **dict.fromkeys(
        ["bert", "albert", "electra", "mobilebert", "megatron-bert", "roformer", "convbert"],
        ("encoder", {}),
    ),
    **dict.fromkeys(["ernie", "rembert", "deberta", "deberta-v2"], ("encoder", {})),
    **dict.fromkeys(
        ["distilbert", "roberta", "xlm-roberta", "camembert", "mpnet", "data2vec-text"],
        ("untyped", {}),
    ),
    **dict.fromkeys(["longformer", "modernbert", "bart", "mbart", "mvp"], ("untyped", {})),
    **dict.fromkeys(["nystromformer", "fnet", "xlm-roberta-xl"], ("untyped", {})),
    **dict.fromkeys(["t5", "mt5", "umt5"], ("t5", _T5)),
    **dict.fromkeys(["gpt2", "gptj", "gpt_neox", "bloom", "gpt_bigcode"], ("gpt", {})),
    **dict.fromkeys(["qwen2", "qwen3", "phi", "falcon", "mpt"], ("gpt", {})),
    **dict.fromkeys(["mistral", "mixtral", "gemma", "stablelm"], ("llama", {})),
    "llama": ("pad ends", {}),
    "phi3": ("pad ends", {"original_max_position_embeddings": POSITIONS}),
    "gemma2": ("llama", {"attn_logit_softcapping": 0.5, "attn_implementation": "eager"}),
    "opt": ("llama", {"word_embed_proj_dim": 8}),
    "gpt_neo": ("gpt", {"attention_types": [[["global", "local"], 1]], "window_size": 4}),
    "xlnet": ("xlnet", {}),
    "big_bird": ("encoder", {"attention_type": "original_full"}),
    "squeezebert": ("encoder", dict.fromkeys(["q_groups", "k_groups", "v_groups"], 2)),
    "funnel": ("encoder", {"block_sizes": [1, 1, 1], "block_repeats": [1, 1, 1]}),
}


def tokenizer_of(kind, **settings):
    """Any word can be spelled, so rare ones come in several tokens. A decoder reads spaces too."""
    tokens = [*_SPECIAL, *_WORDS, *_LETTERS, " ", *(f"##{letter}" for letter in _LETTERS)]
    core = Tokenizer(models.WordPiece({t: at for at, t in enumerate(tokens)}, unk_token="<unk>"))
    core.normalizer = normalizers.Lowercase()
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    if kind == "gpt":
        core.pre_tokenizer = pre_tokenizers.Split(Regex(r"\W"), "isolated")
    single, pair = _TEMPLATES[kind]
    core.post_processor = processors.TemplateProcessing(single, pair, [("<s>", 0), ("</s>", 2)])
    named = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    if kind != "gpt":
        named["pad_token"] = "</s>" if kind == "pad ends" else "<pad>"
    if kind in ("encoder", "untyped", "xlnet"):
        named["mask_token"] = "<mask>"
    inputs = ["input_ids", *["token_type_ids"] * (kind in ("encoder", "xlnet")), "attention_mask"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, model_input_names=inputs, **named, **settings
    )


def scores_of(pipeline, rows, label="LABEL_0", **settings):
    """It can't take a text with no tokens, for which its start token stands in."""
    rows = [row or ("" if pipeline.tokenizer("")["input_ids"] else "<s>") for row in rows]
    answers = [np.ravel(pipeline(row, top_k=None, **settings)) for row in rows]
    return np.array([next(e["score"] for e in own if e["label"] == label) for own in answers])


def tiny(model_type, config=None, tokenizer=None, **settings):
    """A pipeline with these settings. `config` and `tokenizer` are further arguments of those."""
    kind, needed = ARCHITECTURES[model_type]
    reader = tokenizer_of(kind, **tokenizer or {})
    usual = transformers.AutoConfig.for_model(model_type).to_dict()
    fields = {name: size for size, names in _SIZES.items() for name in names.split()}
    fields = {name: size for name, size in fields.items() if name in usual}
    fields |= {"vocab_size": len(reader), "pad_token_id": reader.pad_token_id}
    fields |= {"bos_token_id": 0, "eos_token_id": 2, "num_labels": 2} | needed | (config or {})
    torch.manual_seed(0)
    with patch("huggingface_hub.constants.HF_HUB_OFFLINE", True):  # GPT-Neo looks for a kernel
        network = transformers.AutoModelForSequenceClassification.from_config(
            transformers.AutoConfig.for_model(model_type, **fields)
        )
    return transformers.pipeline(
        "text-classification", network.eval(), tokenizer=reader, device="cpu", **settings
    )
