"""A Llama-shaped model from the hub as a GGUF file, which is what llama.cpp reads."""

import json
import struct
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
SHAPE = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "head_count": "num_attention_heads",
    "head_count_kv": "num_key_value_heads",
    "layer_norm_rms_eps": "rms_norm_eps",
    "rope_freq_base": "rope_theta",
    "bos_token_id": "bos_token_id",
    "eos_token_id": "eos_token_id",
}


def convert(repository: str, target: Path) -> None:
    folder = Path(snapshot_download(repository, allow_patterns=FILES))
    config, tokenizer, chat = (json.loads((folder / name).read_bytes()) for name in FILES[:3])
    writer = gguf.GGUFWriter(target, "llama")
    for field, key in SHAPE.items():
        getattr(writer, f"add_{field}")(config[key])
    _add_tokenizer(writer, tokenizer)
    writer.add_chat_template(chat["chat_template"])

    head_size = config["hidden_size"] // config["num_attention_heads"]
    renaming = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, bits in _tensors(folder / FILES[3]):
        renamed = renaming.get_name(name.removesuffix(".weight")) + ".weight"
        if ".attn_q." in renamed or ".attn_k." in renamed:
            bits = bits[_paired_rows(len(bits), head_size)]
        if bits.ndim == 1:  # Norms must be float32, of which a bfloat16 is the upper half.
            writer.add_tensor(renamed, np.left_shift(bits, 16, dtype=np.uint32).view(np.float32))
        else:
            writer.add_tensor(renamed, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, tokenizer):
    by_id = {id: token for token, id in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[id] for id in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [" ".join(pair) if isinstance(pair, list) else pair for pair in tokenizer["model"]["merges"]]
    )
    writer.add_add_bos_token(False)


def _tensors(path):
    with path.open("rb") as file:
        [length] = struct.unpack("<Q", file.read(8))
        index = json.loads(file.read(length))
    index.pop("__metadata__", None)
    for name, entry in index.items():
        assert entry["dtype"] == "BF16", f"{name} is {entry['dtype']}, and only BF16 is handled."
        yield name, np.memmap(path, np.uint16, "r", 8 + length + entry["data_offsets"][0], tuple(entry["shape"]))


def _paired_rows(rows, head_size):
    """The hub rotates a head's first half against its second. llama.cpp rotates neighbours."""
    half = head_size // 2
    return [head + row + side for head in range(0, rows, head_size) for row in range(half) for side in (0, half)]
