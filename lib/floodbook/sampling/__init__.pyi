from .samples import sample_background as sample_background
from .samples import tables_with_factors as tables_with_factors
from .samples import with_factors as with_factors
from .splits import draw_samples as draw_samples
from .splits import is_extent as is_extent
from .splits import make_splits as make_splits
from .splits import split_sizes as split_sizes
from .splits import unlabelled_split as unlabelled_split
