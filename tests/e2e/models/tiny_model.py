"""Writes a language model of one layer and random weights, whose tokens are bytes."""

import sys

import gguf
import numpy

WIDTH = 64
tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁abcdefghijklmnopqrstuvwxyz"]
random = numpy.random.default_rng(1)

model = gguf.GGUFWriter(sys.argv[1], "llama")
model.add_context_length(2048)
model.add_embedding_length(WIDTH)
model.add_feed_forward_length(WIDTH)
model.add_block_count(1)
model.add_head_count(2)
model.add_layer_norm_rms_eps(1e-5)
model.add_tokenizer_model("llama")
model.add_token_list(tokens)
model.add_token_scores([0.0] * len(tokens))
model.add_token_types([2, 3, 3] + [6] * 256 + [1] * 27)
model.add_tensor("token_embd.weight", random.normal(size=(len(tokens), WIDTH)).astype("f"))
# Only the letters have any weight, so that the model says nothing but those.
output = random.normal(size=(len(tokens), WIDTH)).astype("f")
output[:-27] = 0
model.add_tensor("output.weight", output)
for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
    model.add_tensor(f"{name}.weight", numpy.ones(WIDTH, "f"))
for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
    model.add_tensor(f"blk.0.{name}.weight", random.normal(scale=0.1, size=(WIDTH, WIDTH)).astype("f"))
model.write_header_to_file()
model.write_kv_data_to_file()
model.write_tensors_to_file()
