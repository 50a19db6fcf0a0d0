"""Fast, exact feature selection and extraction for scikit-learn."""

from sdsel.evaluation.holdout import HoldOut
from sdsel.extraction.affine import AffineMap
from sdsel.extraction.expansion import PolynomialExpansion
from sdsel.extraction.lda import LDA
from sdsel.extraction.pca import PCA
from sdsel.extraction.pcacv import PCACV
from sdsel.inspection.assessment import Assessment
from sdsel.inspection.assessment_display import AssessmentDisplay
from sdsel.inspection.explaining import explain
from sdsel.inspection.explanation import Explanation
from sdsel.inspection.nested import assess
from sdsel.inspection.projection_display import ProjectionDisplay
from sdsel.inspection.search_display import SearchDisplay
from sdsel.inspection.stability_display import StabilityDisplay
from sdsel.relevance.selector import RelevanceSelector
from sdsel.selection.exhaustive import ExhaustiveSelector
from sdsel.selection.individual import IndividualSelector
from sdsel.selection.manual import ManualSelector
from sdsel.selection.model import SelectedModel
from sdsel.selection.ranking import RankingSelector
from sdsel.selection.sequential import (
    BackwardSelector,
    ForwardSelector,
    SequentialFloatingSelector,
)
from sdsel.selection.stability import StabilitySelector
from sdsel.selection.stochastic import FloatingSelector, GeneticSelector, RandomSelector
from sdsel.selection.tree import TreeSelector

__version__ = "0.3.0"

__all__ = [
    "LDA",
    "PCA",
    "PCACV",
    "AffineMap",
    "Assessment",
    "AssessmentDisplay",
    "BackwardSelector",
    "ExhaustiveSelector",
    "Explanation",
    "FloatingSelector",
    "ForwardSelector",
    "GeneticSelector",
    "HoldOut",
    "IndividualSelector",
    "ManualSelector",
    "PolynomialExpansion",
    "ProjectionDisplay",
    "RandomSelector",
    "RankingSelector",
    "RelevanceSelector",
    "SearchDisplay",
    "SelectedModel",
    "SequentialFloatingSelector",
    "StabilityDisplay",
    "StabilitySelector",
    "TreeSelector",
    "assess",
    "explain",
]
