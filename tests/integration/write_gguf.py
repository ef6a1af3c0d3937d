"""Write a Llama as GGUF in 32-bit floats, from a folder with its weights.npz and JSON files."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

folder = Path(sys.argv[1])
config, saved = (json.loads((folder / f"{n}.json").read_text()) for n in ("config", "tokenizer"))
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

file = gguf.GGUFWriter(folder / "model.gguf", "llama")
file.add_context_length(config["max_position_embeddings"])
file.add_embedding_length(config["hidden_size"])
file.add_block_count(config["num_hidden_layers"])
file.add_feed_forward_length(config["intermediate_size"])
file.add_head_count(heads["q_proj"])
file.add_head_count_kv(heads["k_proj"])
file.add_layer_norm_rms_eps(config["rms_norm_eps"])
file.add_rope_freq_base(config["rope_parameters"]["rope_theta"])

vocabulary, special = saved["model"]["vocab"], {each["content"] for each in saved["added_tokens"]}
tokens = sorted(vocabulary, key=vocabulary.get)
file.add_tokenizer_model("gpt2")
file.add_tokenizer_pre("smollm")
file.add_token_list(tokens)
file.add_token_types([gguf.TokenType["CONTROL" if t in special else "NORMAL"] for t in tokens])
file.add_token_merges([" ".join(pair) for pair in saved["model"]["merges"]])
file.add_bos_token_id(config["bos_token_id"])
file.add_eos_token_id(config["eos_token_id"])
file.add_add_bos_token(False)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weights in np.load(folder / "weights.npz").items():
    if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, and not halves
        by_head = weights.reshape(count, 2, -1, weights.shape[1])
        weights = by_head.swapaxes(1, 2).reshape(weights.shape)
    file.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)
file.write_header_to_file()
file.write_kv_data_to_file()
file.write_tensors_to_file()
file.close()
