"""Distil distilgpt2 into a smaller student, with `linear_kl_divergence` and with plain PyTorch.

Usage: python examples/distil_distilgpt2.py [STEP_COUNT]

Two copies of the student train on the same batches, so their loss curves should match. It needs the
`torch` extra and `transformers`, and downloads the model on first use. The text is Python's own
language reference.
"""

import copy
import sys
from pydoc_data.topics import topics

import torch
import torch.nn.functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

from infobits.torch import linear_kl_divergence

MODEL, BATCH_SIZE, SEQUENCE_LENGTH, TEMPERATURE = "distilbert/distilgpt2", 4, 64, 2.0
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def compute_unfused_kl(p_hidden, p_weight, q_hidden, q_weight, temperature):
    """Compute the same loss from both models' full logits."""
    log_p, log_q = (
        F.log_softmax(F.linear(hidden, weight).flatten(0, 1) / temperature, -1)
        for hidden, weight in [(p_hidden, p_weight), (q_hidden, q_weight)]
    )
    return F.kl_div(log_q, log_p, log_target=True, reduction="batchmean")


def load_sequences():
    text = " ".join(" ".join(topics.values()).split())
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt", verbose=False)
    return tokens.input_ids[0].unfold(0, SEQUENCE_LENGTH, SEQUENCE_LENGTH).to(DEVICE)


def main(step_count=30):
    torch.manual_seed(0)
    teacher = AutoModelForCausalLM.from_pretrained(MODEL).requires_grad_(False).eval().to(DEVICE)
    dropout = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
    student = GPT2LMHeadModel(GPT2Config(n_embd=128, n_layer=2, n_head=4, **dropout)).to(DEVICE)
    runs = [
        (compute_loss, model, torch.optim.AdamW(model.parameters(), lr=2e-3))
        for compute_loss, model in [
            (linear_kl_divergence, student),
            (compute_unfused_kl, copy.deepcopy(student)),
        ]
    ]
    sequences, max_difference = load_sequences(), 0.0
    print("step  infobits   PyTorch")
    for step in range(step_count):
        batch = sequences[torch.randint(len(sequences), (BATCH_SIZE,))]
        teacher_layer = teacher.transformer(batch).last_hidden_state, teacher.lm_head.weight
        values = []
        for compute_loss, model, optimizer in runs:
            student_layer = model.transformer(batch).last_hidden_state, model.lm_head.weight
            loss = compute_loss(*teacher_layer, *student_layer, temperature=TEMPERATURE)
            optimizer.zero_grad()
            (TEMPERATURE**2 * loss).backward()
            optimizer.step()
            values.append(loss.item())
        max_difference = max(max_difference, abs(values[0] / values[1] - 1))
        print(f"{step:4}  {values[0]:8.5f}  {values[1]:8.5f}", flush=True)
    print(f"The curves differ by at most {max_difference:.1e} of the loss.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
