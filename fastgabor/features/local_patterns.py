"""LocalGaborPatterns: the descriptor of paper 1."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .._runtime.checks import check_choice, check_integer, check_pair
from .._runtime.errors import InputError
from .._runtime.keywords import images_and_labels
from ..filtering.bank import FACE_BANK, GaborBank, check_bank
from ..filtering.engines.offers import METHODS
from ..images.batches import map_images
from ..images.collection import Images
from ..patterns.gabor_table import DEFAULT_PATTERNS, PATTERNS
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
        One or more names. The paper's are "lgbp_mag", "lgbp_pha", "re_lgpp", "im_lgpp" and "lgxp".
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
        The engine, as in `gabor_filter`.
    n_jobs : int, optional
        Threads; by default every usable core.

    References
    ----------
    .. [1] S. Randive and A. Gonde, "A Novel Approach for Face Recognition Using Fusion of Local
       Gabor Patterns", IJECE 2(3), 2012.

    Examples
    --------
    >>> import fastgabor as fg
    >>> images, _ = fg.generate_faces(2, 1)
    >>> fg.LocalGaborPatterns().transform(images).shape
    (2, 81920)
    """

    _default_bank = FACE_BANK

    def __init__(
        self,
        patterns: str | Sequence[str] = DEFAULT_PATTERNS,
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
        """The parameters, validated.

        :meta private:
        """
        coder = PatternCoder(
            _check_patterns(self.patterns),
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
        """The code of each pixel, before any counting.

        Parameters
        ----------
        images : array (n, H, W), or a sequence of images
            All of one size.

        Returns
        -------
        uint8 array (n, patterns, filters, H, W)

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> fg.LocalGaborPatterns().pattern_maps(np.zeros((1, 24, 20))).shape
        (1, 2, 40, 24, 20)
        """
        return map_images(self.checked().maps, images, self.n_jobs)

    def histograms(self, images: Images) -> Array:
        """How often each code occurs in each cell.

        Parameters
        ----------
        images : array (n, H, W), or a sequence of images

        Returns
        -------
        array (n, patterns, rows, cols, filters, bins), in the smallest unsigned type that fits

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> counts = fg.LocalGaborPatterns().histograms(np.zeros((1, 24, 16)))
        >>> counts.shape, int(counts[0, 0, 0, 0, 0].sum())  # A cell has 3 x 2 pixels.
        ((1, 2, 8, 8, 40, 16), 6)
        """
        return self.checked().histograms(images)

    @images_and_labels
    def transform(self, X: Images) -> Array:
        """Describe each image by its `histograms`, flattened and under `norm`.

        Parameters
        ----------
        X : array (n, H, W), or a sequence of images
            It may also be called `images`.

        Returns
        -------
        float32 array (n, features)

        Examples
        --------
        >>> import numpy as np
        >>> import fastgabor as fg
        >>> fg.LocalGaborPatterns("lgxp", grid=(1, 1)).transform(np.zeros((3, 24, 20))).shape
        (3, 640)
        """
        rows = map_images(self.checked().features, X, self.n_jobs)
        return self._as_output(rows, X, self.get_feature_names_out)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each column: its pattern, cell, filter and code.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        object array (features,) of str

        Examples
        --------
        >>> import fastgabor as fg
        >>> fg.LocalGaborPatterns().get_feature_names_out()[18]
        'lgbp_mag_cell0_0_gabor1_code2'
        """
        coder = self.checked()
        cells = [f"_cell{y}_{x}" for y, x in np.ndindex(coder.grid)]
        codes = [f"_gabor{at}_code{code}" for at, code in np.ndindex(coder.shape[3:])]
        names = ["".join(words) for words in product(coder.patterns, cells, codes)]
        return np.array(names, object)

    def feature_groups(self, blocks: tuple[int, int] = (4, 4), fusion: str = "score") -> Array:
        """The block of each of `transform`'s features, for `BlockFLD`.

        Parameters
        ----------
        blocks : (rows, cols)
            Cell (r, c) lies in block (r * blocks[0] // grid[0], c * blocks[1] // grid[1]).
        fusion : "score" or "feature"
            With "score" each pattern has blocks of its own, and with "feature" they share them.

        Returns
        -------
        integer array (features,)

        Examples
        --------
        >>> import fastgabor as fg
        >>> groups = fg.LocalGaborPatterns().feature_groups()
        >>> groups.shape, int(groups.max()) + 1
        ((81920,), 32)
        """
        return self.checked().feature_groups(blocks, fusion)


def _check_patterns(given: Any) -> tuple[str, ...]:
    """One pattern's name or several, as a tuple."""
    names = given
    if isinstance(given, str) or not isinstance(given, Iterable):
        names = [given]
    patterns = tuple(str(check_choice("patterns", name, PATTERNS)) for name in names)
    if not patterns or len(set(patterns)) < len(patterns):
        raise InputError(f"patterns must name one or more, each once, not {given!r}")
    return patterns
