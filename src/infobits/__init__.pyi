# The package's public names. `lazy_loader` reads this file, and so do type checkers.

from . import (
    coding as coding,
    estimate as estimate,
    logits as logits,
    sklearn as sklearn,
    torch as torch,
)
from ._core.estimate import Estimate as Estimate
from ._core.threads import get_num_threads as get_num_threads, set_num_threads as set_num_threads
from ._dispatch import (
    cross_entropy as cross_entropy,
    entropy as entropy,
    js_divergence as js_divergence,
    kl_divergence as kl_divergence,
)
from ._distributions.fitting import Fit as Fit, FitReport as FitReport, fit as fit
from ._distributions.measures import register_kl as register_kl
from ._distributions.monte_carlo import monte_carlo_kl as monte_carlo_kl
from ._measures.all_pairs import pairwise as pairwise
from ._measures.bayes import (
    evidence as evidence,
    information_gain as information_gain,
    posterior as posterior,
)
from ._measures.capacity import channel_capacity as channel_capacity
from ._measures.divergences import (
    generalized_kl_divergence as generalized_kl_divergence,
    hellinger_distance as hellinger_distance,
    jeffreys_divergence as jeffreys_divergence,
    js_distance as js_distance,
    renyi_divergence as renyi_divergence,
    total_variation_distance as total_variation_distance,
)
from ._measures.entropies import (
    perplexity as perplexity,
    renyi_entropy as renyi_entropy,
    tsallis_entropy as tsallis_entropy,
)
from ._measures.joint import (
    conditional_entropy as conditional_entropy,
    conditional_mutual_information as conditional_mutual_information,
    joint_entropy as joint_entropy,
    mutual_information as mutual_information,
    normalized_mutual_information as normalized_mutual_information,
    pointwise_mutual_information as pointwise_mutual_information,
    total_correlation as total_correlation,
)
from ._measures.pointwise import (
    binary_entropy as binary_entropy,
    contributions as contributions,
    surprisal as surprisal,
)
from ._tables.drift.baselines import Baseline as Baseline, baseline as baseline
from ._tables.drift.detection import drift as drift
from ._tables.drift.report import (
    ColumnDrift as ColumnDrift,
    Drift as Drift,
    JointDrift as JointDrift,
    PairDrift as PairDrift,
)
from ._tables.profile.analysis import profile as profile
from ._tables.profile.breakdown import BinProfile as BinProfile, Breakdown as Breakdown
from ._tables.profile.report import (
    ColumnPair as ColumnPair,
    ColumnProfile as ColumnProfile,
    Profile as Profile,
)
from ._tables.selection.report import Pick as Pick, Selection as Selection
from ._tables.selection.search import select as select

__version__: str
