"""Decodes JPEG through Pillow, no more finely than is needed, and tells a cut file from a whole.

A file may lack its end marker or have anything after its picture, and still be whole. Pillow
refuses some such files, and passes some cut ones with their missing part grey.
"""

import io
import re
from contextlib import suppress

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from .._runtime.errors import ImageError

# In Pillow's error for a file of more than 8 bits.
_DEPTH = re.compile(r"\d+-bit")
_END = b"\xff\xd9"
# The second byte of the marker that starts a scan.
_SCAN = 0xDA
_COEFFICIENTS = 64
# Any marker but a restart, which lies within a scan.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
# Two different continuations of a scan, each with every restart marker that a decoder might expect.
# A picture that decodes differently with the two was cut off.
_FILLERS = [
    b"".join(run + bytes([0xFF, 0xD0 + restart]) for restart in range(8))
    for run in (bytes(range(1, 255, 3)), bytes(range(200, 0, -3)))
]


class Jpeg(JpegImageFile):
    """The first picture of a file. Phones add others, which are previews and depth maps."""

    def __init__(self, data: bytes) -> None:
        file = io.BytesIO(data)
        try:
            super().__init__(file)
        except SyntaxError as error:
            if depth := _DEPTH.search(str(error)):
                raise ImageError(
                    f"a {depth[0]} JPEG cannot be read: pass what imagecodecs.imread gives"
                ) from error
            raise
        self.data = data
        self.scan_start = file.tell()
        self.decodermaxblock = len(data)  # One call of the decoder, and so one release of the GIL.

    def getexif(self) -> Image.Exif:
        """No EXIF: Pillow reads it on opening, only for the resolution, and warns of odd tags."""
        return Image.Exif()

    def reopened(self) -> Jpeg:
        """The same file, to be decoded in another way."""
        return Jpeg(self.data)

    def decoded(self, luminance: bool, reduction: int) -> Image.Image:
        """The pixels, with each side divided by a `reduction` of 1, 2, 4 or 8 and rounded up."""
        if self.data.rfind(_END) >= self.scan_start:
            with suppress(OSError):  # The slower way below finds out what is wrong.
                # Where a scan ends too soon, the decoder leaves the last pixel mid-grey.
                corner = self._load(luminance, reduction).getpixel((-1, -1))
                shades = corner if isinstance(corner, tuple) else [corner]
                if not set(shades) <= {127, 128}:
                    return self
        return Jpeg(self._whole_picture())._load(luminance, reduction)

    def _load(self, luminance: bool, reduction: int) -> Image.Image:
        mode = "L" if luminance else None
        self.draft(mode, (self.width // reduction, self.height // reduction))
        self.load()
        return self

    def _whole_picture(self) -> bytes:
        """The file up to the picture's end. Raises if data appended there would change a pixel."""
        data = self.data[: self._end_of_scans()]
        one, other = (Jpeg(data + filler + _END).tobytes() for filler in _FILLERS)
        if one != other:
            raise OSError("the file is cut off in mid-picture")
        return data + _END

    def _end_of_scans(self) -> int:
        """Follow the segments until the scans have given each component its 64 coefficients."""
        data = self.data
        at = 2  # After the marker that starts the file.
        wanted = _COEFFICIENTS * self.layers
        while found := _MARKER.search(data, at):
            if wanted <= 0 or found[0] == _END:
                return found.start()
            start = found.end()
            at = start + int.from_bytes(data[start : start + 2])
            if found[0][1] == _SCAN and at <= len(data):
                components = data[start + 2]
                wanted -= components * self._finished_by(data[at - 3 : at])
        if wanted > 0:
            raise OSError("the file is cut off in mid-picture")
        # An unfinished download ends in zeros, which would decode as something.
        return min(len(data), len(data.rstrip(b"\0")) + 2)

    def _finished_by(self, header_end: bytes) -> int:
        """How many of a component's coefficients a scan completes, from its header's last bytes."""
        if not self.info.get("progressive"):
            return _COEFFICIENTS
        first, last, bits = header_end
        if bits % 16:  # Their lowest bits are left to a later scan.
            return 0
        return last - first + 1
