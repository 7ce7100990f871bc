"""Downloads the ORL faces, by Olivetti Research Laboratory (AT&T Laboratories Cambridge)."""

import re
import tempfile
import zipfile
from pathlib import Path

import pooch

from .._runtime.errors import InputError
from .._runtime.files import rename

ORL_URL = "https://www.cl.cam.ac.uk/Research/DTG/attarchive/pub/data/att_faces.zip"
ORL_SHA256 = "509d763bd2276aa054d260d7f1000e8be212738134f2f83d8ff13bc2adf1c8ec"

_MEMBER = re.compile(r"(?:^|/)(s\d+/\d+\.pgm)$")


def fetch_orl(folder: Path, url: str | None = None) -> int:
    """Download, verify and unpack ORL into a new `folder`, from its publisher or a mirror.

    The folder appears whole or not at all. Returns the number of images.
    """
    url = url or ORL_URL
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: already exists; choose another folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel("WARNING")
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=folder.parent) as work:
        try:
            archive = pooch.retrieve(url, f"sha256:{ORL_SHA256}", "orl.zip", work)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if "does not match" in str(error) else error
            raise InputError(f"{url}: could not be fetched: {cause}") from error
        with zipfile.ZipFile(archive) as members:
            matches = filter(None, map(_MEMBER.search, members.namelist()))
            images = {match[1]: match.string for match in matches}
            for ending, name in images.items():
                image = Path(work, "orl", ending)
                image.parent.mkdir(parents=True, exist_ok=True)
                image.write_bytes(members.read(name))
        if folder.exists():
            folder.rmdir()  # Windows does not let a rename replace even an empty folder.
        rename(Path(work, "orl"), folder)
    return len(images)
