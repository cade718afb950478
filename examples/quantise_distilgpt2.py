"""Round distilgpt2's weights to 8 and 4 bits, and compare each copy with the original.

Usage: python examples/quantise_distilgpt2.py [TEXT_FILE]

It needs the `torch` extra and `transformers`, and downloads the model on first use. The default
text is Python's own language reference.
"""

import copy
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch

from infobits.logits import Comparison

MODEL_NAME = "distilbert/distilgpt2"
MAX_SEQUENCES, SEQUENCE_LENGTH, GROUP_SIZE = 32, 257, 64


def quantize_model(model, bits):
    """Return a copy whose blocks' matrices are rounded to nearest, with one scale per group."""
    model, max_level = copy.deepcopy(model), 2 ** (bits - 1) - 1
    for weights in model.transformer.h.parameters():
        if weights.ndim == 2:
            groups = weights.view(-1, GROUP_SIZE, weights.shape[1])
            scale = groups.abs().amax(1, keepdim=True) / max_level
            groups.copy_((groups / scale).round() * scale)
    return model


def select_sequences(token_ids):
    """Split the tokens into sequences, and return evenly spaced ones. The last may be short."""
    sequences = [x for x in torch.tensor(token_ids).split(SEQUENCE_LENGTH) if len(x) > 1]
    return sequences[:: max(len(sequences) // MAX_SEQUENCES, 1)][:MAX_SEQUENCES]


@torch.no_grad()
def main(text):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL_NAME)
    sequences = select_sequences(tokenizer(text, verbose=False).input_ids)
    if not sequences:
        sys.exit("The text needs at least two tokens: one to read, and one to predict.")
    original = AutoModelForCausalLM.from_pretrained(MODEL_NAME).eval()
    models = {bits: quantize_model(original, bits) for bits in (8, 4)}
    comparisons = {bits: Comparison(worst=3, shift=True) for bits in models}
    for sequence in sequences:
        input_ids = sequence[None]
        reference = original(input_ids).logits
        for bits, model in models.items():
            comparisons[bits].update(reference, model(input_ids).logits, input_ids)
    for bits, comparison in comparisons.items():
        report = comparison.report()
        print(f"\n{bits} bits\n{report}")
        for token in report.worst:
            before, after = map(tokenizer.decode, (token.reference_top_id, token.candidate_top_id))
            print(f"Top token at {token.position}: {before!r} originally, {after!r} quantized")


if __name__ == "__main__":
    if sys.argv[1:]:
        main(Path(sys.argv[1]).read_text("utf-8-sig"))
    else:
        main(" ".join(" ".join(topics.values()).split()))
