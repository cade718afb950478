"""Compress text with a language model that drives the coder token by token, beside zstd and xz.

pip install transformers
python examples/compress_with_distilgpt2.py [FILE]
"""

import sys
from compression import lzma, zstd
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import infobits as ib
from infobits.coding import AnsDecoder, ans_encode

MODEL = "distilbert/distilgpt2"
# Written for this example, so the model cannot have memorized it.
DEFAULT_TEXT = (
    "The ferry to the island leaves twice a day in summer, and only on Fridays in winter. Most of "
    "the passengers are people who live there and have come to the mainland to see a doctor or to "
    "buy what the village shop does not sell. The crossing takes a little under two hours. When "
    "the wind is from the west, the captain keeps close to the shore for as long as he can, and "
    "then turns north at the lighthouse. Last year the council proposed to build a bridge, but the "
    "plan was rejected after a long public meeting. Some residents were worried about the cost, "
    "and others said that a road would bring too many visitors. For now, the old boat will be "
    "repaired once more, and the timetable will stay as it has been for the past thirty years."
)


class Predictor:
    """Next-token logits, computed one token at a time.

    The encoder and the decoder must see identical logits. A batched forward pass rounds differently
    from a cached one, so both sides use this class, on the same hardware and library versions.
    """

    def __init__(self, model):
        self.model, self.cache, self.context = model, None, [model.config.bos_token_id]
        self.new_tokens = self.context

    @torch.inference_mode()
    def predict_logits(self):
        output = self.model(torch.tensor([self.new_tokens]), cache=self.cache, logits_to_keep=1)
        self.cache = output.cache
        return output.logits[0, -1]

    def append_token(self, token):
        self.context, self.new_tokens = [*self.context, token], [token]
        window = self.model.config.n_positions
        if len(self.context) > window:  # start again from the latest half of the context
            self.context = self.new_tokens = self.context[-window // 2 :]
            self.cache = None


def encode_tokens(model, tokens):
    """Return the encoded message, and its ideal length in bytes."""
    predictor, token_bits = Predictor(model), []

    def iter_logits():
        for token in tokens:
            logits = predictor.predict_logits()
            token_bits.append(ib.logits.cross_entropy(logits, token))
            yield logits
            predictor.append_token(token)

    return ans_encode(tokens, logits=iter_logits()), sum(token_bits) / 8


def decode_tokens(model, data):
    predictor, decoder, tokens = Predictor(model), AnsDecoder(data), []
    while decoder.remaining:
        tokens.append(decoder.decode(logits=predictor.predict_logits()))
        predictor.append_token(tokens[-1])
    return tokens


def main():
    original = Path(sys.argv[1]).read_bytes() if sys.argv[1:] else DEFAULT_TEXT.encode()
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    tokens = tokenizer.encode(original.decode(), verbose=False)
    data, ideal_size = encode_tokens(model, tokens)
    restored = tokenizer.decode(decode_tokens(model, data), clean_up_tokenization_spaces=False)
    if restored.encode() != original:
        raise SystemExit("the decoded text differs from the input")
    sizes = {
        "original": len(original),
        "xz -9": len(lzma.compress(original, preset=9)),
        "zstd -19": len(zstd.compress(original, 19)),
        "distilgpt2 + ans_encode": len(data),
        "its ideal length": ideal_size,
    }
    print(f"{len(tokens):,} tokens, decoded without loss")
    for name, size in sizes.items():
        print(f"{name:24}{size:10,.1f} bytes {8 * size / max(len(original), 1):6.2f} bits per byte")


if __name__ == "__main__":
    main()
