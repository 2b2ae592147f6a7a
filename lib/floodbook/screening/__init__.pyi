from .collinearity import associations as associations
from .collinearity import correlations as correlations
