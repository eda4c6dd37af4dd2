"""One file per kind of column: its options, and how it is counted, merged, scored and explained."""

from .categorical import Categorical
from .counts import Counts
from .embedding import Embedding
from .gaussian import Gaussian
from .histogram import Histogram
from .image import Image
from .joint import Joint
from .kind import Kind
from .mail import Mail
from .pair import Pair
from .poisson import Poisson
from .regions import Regions
from .text import Text
from .vector import Vector

__all__ = [
    "Categorical",
    "Counts",
    "Embedding",
    "Gaussian",
    "Histogram",
    "Image",
    "Joint",
    "Kind",
    "Mail",
    "Pair",
    "Poisson",
    "Regions",
    "Text",
    "Vector",
]
