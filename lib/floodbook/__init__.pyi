from . import plot as plot
from .evaluation.applicability import AreaOfApplicability as AreaOfApplicability
from .evaluation.explanations import permutation_importance as permutation_importance
from .evaluation.exposure import exposure_table as exposure_table
from .evaluation.scores import score_table as score_table
from .evaluation.validation import held_out as held_out
from .evaluation.validation import validate as validate
from .inundation.simulation import simulate_flood as simulate_flood
from .io.dem import read_dem as read_dem
from .io.inventory import read_inventory as read_inventory
from .io.layers import read_layer as read_layer
from .io.vectors import read_mask as read_mask
from .io.vectors import read_shapes as read_shapes
from .land_cover import cover_factors as cover_factors
from .mapping import classify_map as classify_map
from .mapping import predict_map as predict_map
from .messages import FloodbookError as FloodbookError
from .models.ahp import AHP as AHP
from .models.encoding import FactorEncoder as FactorEncoder
from .models.evidence import EvidentialBelief as EvidentialBelief
from .models.evidence import FrequencyRatio as FrequencyRatio
from .models.evidence import WeightsOfEvidence as WeightsOfEvidence
from .models.logistic import Logistic as Logistic
from .models.networks import NetworkEnsemble as NetworkEnsemble
from .models.overlay import Entropy as Entropy
from .models.recommended import Recommended as Recommended
from .models.svm import SVM as SVM
from .models.trees import TunedTrees as TunedTrees
from .sampling.folds import SpatialFolds as SpatialFolds
from .sampling.samples import sample as sample
from .screening.selection import VSURF as VSURF
from .screening.selection import FactorScreen as FactorScreen
from .terrain import terrain_factors as terrain_factors
from .workflow.demo import demo_file as demo_file
from .workflow.runs.runner import run_study as run_study

__version__: str
__all__: list[str]
