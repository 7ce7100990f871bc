"""LocalGaborPatterns: the descriptor of paper 1."""

import math
from collections.abc import Iterable, Sequence

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer, check_pair
from .._runtime.errors import InputError
from ..filtering.bank import FACE_BANK, GaborBank, check_bank
from ..filtering.engine import METHODS
from ..images.collection import Images
from ..images.mapping import map_images
from ..patterns.gabor_codes import PATTERNS
from ..patterns.histograms import check_count
from ..patterns.phase import MAX_RANGES
from ..patterns.square import NEIGHBORS
from .base import Extractor
from .coder import NORMS, PatternCoder


class LocalGaborPatterns(Extractor):
    """Histograms of local patterns in Gabor responses. Pixels are taken as they are.

    Parameters
    ----------
    patterns : str or sequence of str
        Any of "lgbp_mag", "lgbp_pha", "re_lgpp", "im_lgpp" and "lgxp".
    bank : GaborBank, default GaborBank.for_faces()
    neighbors : 4 or 8
        Each histogram has 2^neighbors bins.
    grid : (rows, cols)
        The cells that are counted apart. Images may differ in size.
    phase_ranges : int
        How many ranges "lgxp" divides the phase into.
    norm : None, "l1" or "sqrt"
        For `transform`: plain counts, each histogram over its cell's area, or the root of that.
    method : "auto", "fft", "separable" or "direct"
    n_jobs : int, optional
        Threads; by default every usable core.
    """

    def __init__(
        self,
        patterns: str | Sequence[str] = ("lgbp_mag", "lgxp"),
        *,
        bank: GaborBank | None = None,
        neighbors: int = 4,
        grid: tuple[int, int] = (8, 8),
        phase_ranges: int = 4,
        norm: str | None = "sqrt",
        method: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.patterns = patterns
        self.bank = bank
        self.neighbors = neighbors
        self.grid = grid
        self.phase_ranges = phase_ranges
        self.norm = norm
        self.method = method
        self.n_jobs = n_jobs

    def checked(self) -> PatternCoder:
        several = isinstance(self.patterns, Iterable) and not isinstance(self.patterns, str)
        names = self.patterns if several else [self.patterns]
        patterns = tuple(str(check_choice("patterns", name, PATTERNS)) for name in names)
        if not patterns or len(set(patterns)) < len(patterns):
            raise InputError(f"patterns must name one or more, each once, not {self.patterns!r}")
        coder = PatternCoder(
            patterns,
            check_bank(self.bank, FACE_BANK),
            int(check_choice("neighbors", self.neighbors, NEIGHBORS)),
            check_pair("grid", self.grid),
            check_integer("phase_ranges", self.phase_ranges, 1, MAX_RANGES),
            check_choice("norm", self.norm, NORMS),
            check_choice("method", self.method, METHODS),
            self.n_jobs,
        )
        check_count(math.prod(coder.shape))
        return coder

    def pattern_maps(self, images: Images) -> Array:
        """The codes, as uint8 (n, patterns, filters, H, W)."""
        return map_images(self.checked().maps, images, self.n_jobs)

    def histograms(self, images: Images) -> Array:
        """The counts (n, patterns, rows, cols, filters, bins), in the smallest type that fits."""
        return self.checked().histograms(images)

    def transform(self, images: Images) -> Array:
        """The histograms under `norm`, as float32 (n, features)."""
        return map_images(self.checked().features, images, self.n_jobs)

    def feature_groups(self, blocks: tuple[int, int] = (4, 4), fusion: str = "score") -> Array:
        """The block of each of `transform`'s features, for `BlockFLD`.

        Cell (r, c) lies in block (r * blocks[0] // rows, c * blocks[1] // cols). With
        `fusion="score"` each pattern has blocks of its own, and with "feature" they share them.
        """
        return self.checked().feature_groups(blocks, fusion)
