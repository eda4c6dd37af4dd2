"""One file per kind of column: its options, and how it is counted, merged, scored and explained."""

from .categorical import Categorical
from .counts import Counts
from .gaussian import Gaussian
from .histogram import Histogram
from .image import Image
from .kind import Kind
from .pair import Pair
from .poisson import Poisson
from .text import Text

__all__ = ["Categorical", "Counts", "Gaussian", "Histogram", "Image", "Kind", "Pair", "Poisson", "Text"]
