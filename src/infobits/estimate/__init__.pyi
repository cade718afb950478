from ._divergences import (
    cross_entropy as cross_entropy,
    js_divergence as js_divergence,
    kl_divergence as kl_divergence,
)
from ._entropies import conditional_entropy as conditional_entropy, entropy as entropy
from ._independence import (
    IndependenceTest as IndependenceTest,
    independence_test as independence_test,
)
from ._information import (
    mutual_information as mutual_information,
    total_correlation as total_correlation,
)
from ._loss import log_loss as log_loss
from ._matrix import mutual_information_matrix as mutual_information_matrix
from ._transfer import TransferEntropy as TransferEntropy, transfer_entropy as transfer_entropy
