"""The values that a file stores, and the shades that they stand for."""

from dataclasses import dataclass

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import ImageError
from .pixels import full_scale, luma, on_white

#: How many of a pixel's samples make its colour, in each model.
COLOURS = {"gray": 1, "inverted": 1, "palette": 1, "rgb": 3, "ycbcr": 3, "lab": 3, "cmyk": 4}


@dataclass(frozen=True, eq=False)
class Samples:
    """One upright page of a file."""

    #: (H, W, samples), as stored.
    values: Array
    #: One of COLOURS, or else the file's own name for a model that we cannot show.
    model: str
    #: The steps from black to white. None for floats and wide integers, which keep their values.
    steps: int | None
    #: (H, W), from 0 to 1.
    opacity: Array | None = None
    #: Whether the colours are already multiplied by the opacity.
    premultiplied: bool = False
    #: (entries, 3), from 0 to 255.
    palette: Array | None = None
    #: Whether the file says that its palette only colours the values, as ImageJ's do.
    has_display_table: bool = False
    #: (H, W, 1 or samples), true where the file's tag or mask says that there is no data.
    missing: Array | None = None
    #: Whether the format is used for measurements, even in what it calls opacity or a palette.
    is_scientific: bool = False
    #: Whether lossy compression has blurred the values, which rules out masks and labels.
    is_jpeg: bool = False

    @property
    def is_palette_for_display(self) -> bool:
        """Whether the indices are the measurement, as under a ramp from black to one colour."""
        if self.palette is None or self.has_display_table:
            return self.has_display_table
        numbers = np.arange(len(self.palette))[:, None]
        last = self.palette[-1]
        if last.any():
            ramp = last * (numbers / numbers[-1])
            if np.abs(self.palette - ramp).max() <= 1:
                return True
        # Otherwise each entry that is in use must be the grey of its own number.
        used = self.used_entries()
        return bool(np.all(self.palette[used] == used[:, None]))

    def used_entries(self) -> Array:
        """The palette's indices that some pixel has, in rising order."""
        indices = self.values[..., 0].astype(np.intp)
        return np.flatnonzero(np.bincount(indices.ravel()))

    @property
    def hidden_bands(self) -> bool:
        """Whether it holds measurements in several bands, of which a viewer shows the first."""
        shown = 1 if self.opacity is None else 2
        return COLOURS.get(self.model) == 1 and self.values.shape[2] > shown

    def gray(self) -> Array:
        """float32 (H, W), as a viewer shows it."""
        shades = self.colours()
        gray = luma(shades) if shades.shape[2] == 3 else shades[..., 0].astype(np.float32)
        if self.palette is None and self.steps not in (None, 255):
            gray /= np.float32(self.steps / 255)
        if self.opacity is None:
            return gray
        white = 255 if self.steps else full_scale(shades)
        if self.premultiplied:
            return (gray + white * (1 - self.opacity)).astype(np.float32)
        return on_white(gray, self.opacity, white)

    def rgb(self) -> Array | None:
        """(H, W, 3) on any scale, if the page is in colour and opaque."""
        shades = self.colours()
        return shades if shades.shape[2] == 3 and self.opacity is None else None

    def bands(self) -> Array:
        """(bands, H, W): every sample, on the scale of `gray`. A palette gives RGB."""
        values = self.values if self.palette is None else self.colours()
        if self.steps and self.palette is None and (self.steps, values.dtype) != (255, "u1"):
            black = -(self.steps + 1) / 2 if values.dtype.kind == "i" else 0
            values = (values - np.float32(black)) / np.float32(self.steps / 255)
        return np.moveaxis(values, 2, 0)

    def colours(self) -> Array:
        """Grey or RGB, with black at zero."""
        if self.model not in COLOURS or self.values.dtype.kind == "c":
            kind = "complex numbers" if self.model in COLOURS else f"{self.model} samples"
            raise ImageError(f"it holds {kind}, which are no shades; read_array gives them")
        values = self.values[..., : COLOURS[self.model]]
        if self.palette is not None:
            return self.palette[values[..., 0].astype(np.intp)]
        if self.steps and values.dtype.kind == "i":
            values = values + np.float32((self.steps + 1) / 2)
        if self.model in ("gray", "rgb"):
            return values
        values = values.astype(np.float32)
        if self.model == "inverted":
            if self.steps:
                return self.steps - values
            return np.nanmin(values) + np.nanmax(values) - values  # type: ignore[no-any-return]
        white = self.steps or full_scale(values)
        if self.model == "cmyk":
            return (white - values[..., :3]) * (1 - values[..., 3:] / white)
        if self.model == "lab":
            return white * _srgb_gray(values[..., :1] / (self.steps or 100))
        return values[..., :1]  # The Y of YCbCr is the grey already.


def _srgb_gray(lightness: Array) -> Array:
    """CIE L* / 100 as an sRGB shade from 0 to 1."""
    light = np.where(lightness > 0.08, ((lightness + 0.16) / 1.16) ** 3, lightness / 9.033)
    return np.where(light > 0.0031308, 1.055 * light.clip(0) ** (1 / 2.4) - 0.055, 12.92 * light)
