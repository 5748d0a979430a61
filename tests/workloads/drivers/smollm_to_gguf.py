"""Downloads the language model SmolLM2-135M-Instruct, and writes it for llama.cpp with weights of eight bits."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (It gives NumPy the type bfloat16.)
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)


def add_weights(writer: gguf.GGUFWriter, config: dict[str, Any], tensors: dict[str, NDArray[np.generic]]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in tensors.items():
        weights = tensor.astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # The model's rotary embedding pairs the two halves of a head, and llama.cpp's pairs neighbours.
            halves = weights.reshape(-1, 2, head // 2, config["hidden_size"])
            weights = halves.transpose(0, 2, 1, 3).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)


def main(output: str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        config_file, tokenizer_file, weights_file = (
            Path(hf_hub_download(MODEL, name, cache_dir=cache))
            for name in ["config.json", "tokenizer.json", "model.safetensors"]
        )
        config = json.loads(config_file.read_bytes())
        writer = gguf.GGUFWriter(output, "llama")
        add_shape(writer, config)
        add_tokenizer(writer, json.loads(tokenizer_file.read_bytes()))
        add_weights(writer, config, load_file(weights_file))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


main(sys.argv[1])
