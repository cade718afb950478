"""Time the default estimate of mutual information against critics trained in PyTorch.

Usage: `python benchmarks/compare_critic.py [TASK ...]`, with the start of a task's name.

Each critic is a pair of two-layer networks, trained by Adam on 80% of 10,000 rows and scored by
its own bound on the rest. Its time runs up to its best error, which an oracle picks afterwards
with the true value in hand; the time to score it along the way is not counted.
"""

import math
import sys
import time

import numpy as np
import torch
from beyond_normal import generate_tasks

from infobits import estimate

ROW_COUNT, BATCH_SIZE, MAX_STEPS, SCORING_INTERVAL = 10_000, 256, 1500, 50


def compute_infonce(scores):
    return (scores.diagonal() - scores.logsumexp(1)).mean() + math.log(len(scores))


def compute_mine(scores):
    count = len(scores)
    negatives = scores.masked_fill(torch.eye(count, dtype=torch.bool), -math.inf)
    return scores.diagonal().mean() - negatives.logsumexp((0, 1)) + math.log(count * (count - 1))


def train_critic(x, y, expected, compute_bound):
    """Return the smallest absolute error, and the training time at which it was reached."""
    torch.manual_seed(0)
    x, y = (torch.tensor((v - v.mean(0)) / v.std(0), dtype=torch.float32) for v in (x, y))
    layers = torch.nn
    f, g = (
        layers.Sequential(
            layers.Linear(v.shape[1], 128),
            layers.ReLU(),
            layers.Linear(128, 128),
            layers.ReLU(),
            layers.Linear(128, 16),
        )
        for v in (x, y)
    )
    optimizer = torch.optim.Adam([*f.parameters(), *g.parameters()], 5e-4)
    split, elapsed, results = len(x) * 4 // 5, 0.0, []
    for _ in range(MAX_STEPS // SCORING_INTERVAL):
        start = time.perf_counter()
        for rows in torch.randint(split, (SCORING_INTERVAL, BATCH_SIZE)):
            optimizer.zero_grad()
            (-compute_bound(f(x[rows]) @ g(y[rows]).T)).backward()
            optimizer.step()
        elapsed += time.perf_counter() - start
        with torch.no_grad():
            value = compute_bound(f(x[split:]) @ g(y[split:]).T).item()
        results.append((abs(value - expected), elapsed))
        if len(results) - results.index(min(results)) > 4:
            break
    return min(results)


if __name__ == "__main__":
    print("| Task | Default: error | Time | InfoNCE: error | Time | MINE: error | Time |")
    print("|---" * 7 + "|")
    for name, (sample, expected) in generate_tasks():
        if "25 × 25" in name and name.startswith(tuple(sys.argv[1:]) or ""):
            x, y = sample(ROW_COUNT, np.random.default_rng(0))
            times = []
            for _ in range(3):
                start = time.perf_counter()
                value = estimate.mutual_information(x, y, base="e").value
                times.append(time.perf_counter() - start)
            results = [(abs(value - expected), min(times))]
            results += [train_critic(x, y, expected, b) for b in (compute_infonce, compute_mine)]
            cells = " | ".join(f"{error:.3f} | {seconds:.2f} s" for error, seconds in results)
            print(f"| {name} | {cells} |", flush=True)
