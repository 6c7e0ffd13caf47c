"""Writes a llama model of one layer whose weights are computed, not trained. Usage: tiny_model.py OUT.gguf

It greets, calls a tool if the prompt offers any, and says so once a tool has answered. Where the server's grammar
forbids that, it writes the shortest JSON that is allowed.
"""

import sys
from pathlib import Path

import gguf
import numpy as np

WIDTH = 64
END = "<|im_end|>"


def byte(char):
    return f"<0x{ord(char):02X}>"


LINE_BREAK = byte("\n")
GREETING = ["Good", "▁day", "▁to", "▁you."]
# What it says instead when the prompt holds a cue. A later cue wins.
CUED = {
    "<tools>": ["<tool_call>", '\n{"name":▁"', "find_order", '",▁"arguments":▁', '{"order":▁"A7"}', "}\n", "</tool_call>"],
    "<tool_response>": ["It", "▁has", "▁been", "▁found."],
}
REPLIES = [GREETING, *CUED.values()]
WORDS = [word for reply in REPLIES for word in reply] + list(CUED)
# What it prefers, best first, when it may not say what it would.
WAYS_OUT = [END, *map(byte, '"}]'), "</tool_call>", *map(byte, "{,:0")]

Kind = gguf.TokenType
TOKENS = {
    "<unk>": Kind.UNKNOWN,
    **dict.fromkeys(["<s>", "<|im_start|>", END], Kind.CONTROL),
    **{byte(chr(code)): Kind.BYTE for code in range(256)},
    **{word: Kind.USER_DEFINED if word.startswith("<") else Kind.NORMAL for word in ["▁", *WORDS]},
}
ID = {token: number for number, token in enumerate(TOKENS)}
# Every embedding has two ones: at ALWAYS, and at the token's own axis or at OTHER.
ALWAYS, OTHER = 0, 1
AXIS = {token: axis for axis, token in enumerate([LINE_BREAK, *WORDS], start=2)}


def zeros(rows=WIDTH):
    return np.zeros((rows, WIDTH), np.float32)


def embeddings():
    table = zeros(len(ID))
    for token, number in ID.items():
        table[number, [ALWAYS, AXIS.get(token, OTHER)]] = 1
    return table


def next_token_scores():
    scores = zeros(len(ID))
    for rank, token in enumerate(WAYS_OUT):
        scores[ID[token], ALWAYS] = 400 - 40 * rank
    scores[ID[GREETING[0]], AXIS[LINE_BREAK]] = 600
    chains = [[*GREETING, END]] + [[cue, *reply, END] for cue, reply in CUED.items()]
    for chain in chains:
        for token, following in zip(chain, chain[1:]):
            scores[ID[following], AXIS[token]] = 1000
    return scores


def attention():
    """The line break before a reply copies the best cue's axis. It uses the axis that positions rotate least."""
    query, key, value = zeros(), zeros(), zeros()
    query[-1, AXIS[LINE_BREAK]] = 16
    for rank, cue in enumerate(CUED, start=1):
        key[-1, AXIS[cue]] = 10 * rank
        value[AXIS[cue], AXIS[cue]] = 1
    return {"attn_q": query, "attn_k": key, "attn_v": value, "attn_output": np.eye(WIDTH, dtype=np.float32)}


def tensors():
    # This norm leaves a vector with two ones as it is.
    norm = np.full(WIDTH, np.sqrt(2 / WIDTH), np.float32)
    idle = {f"ffn_{name}": zeros() for name in ["gate", "up", "down"]}
    layer = {"attn_norm": norm, "ffn_norm": norm, **attention(), **idle}
    outer = {"token_embd": embeddings(), "output_norm": norm, "output": next_token_scores()}
    return outer | {f"blk.0.{name}": tensor for name, tensor in layer.items()}


writer = gguf.GGUFWriter(sys.argv[1], "llama")
for name, value in {
    "context_length": 32768,
    "embedding_length": WIDTH,
    "feed_forward_length": WIDTH,
    "block_count": 1,
    "head_count": 1,
    "rope_freq_base": 1e9,
    "layer_norm_rms_eps": 1e-6,
    "tokenizer_model": "llama",
    "token_list": list(TOKENS),
    "token_types": list(TOKENS.values()),
    "token_scores": [0.0] * len(TOKENS),
    "eos_token_id": ID[END],
    "add_bos_token": False,
    "add_space_prefix": False,
    "chat_template": Path(__file__).with_name("chat.jinja").read_text(),
}.items():
    getattr(writer, f"add_{name}")(value)
for name, tensor in tensors().items():
    writer.add_tensor(f"{name}.weight", tensor)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
