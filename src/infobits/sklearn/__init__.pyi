from ._clustering import (
    adjusted_mutual_info_score as adjusted_mutual_info_score,
    mutual_info_score as mutual_info_score,
    normalized_mutual_info_score as normalized_mutual_info_score,
)
from ._scores import (
    mutual_info_classif as mutual_info_classif,
    mutual_info_regression as mutual_info_regression,
)
from ._selector import InformationSelector as InformationSelector
