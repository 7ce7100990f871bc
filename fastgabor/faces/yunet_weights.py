"""Gets YuNet's weights, from a folder of the user's or from Hugging Face."""

import hashlib
import os
from pathlib import Path

from .._runtime.errors import ModelFileError, needs_extra

REPOSITORY = "opencv/face_detection_yunet"
REVISION = "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310"
NAME = "face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_REMEDY = (
    f"get {NAME} from the Hugging Face model {REPOSITORY}, put it in a folder,"
    " and name that folder in the environment variable FASTGABOR_MODELS"
)


def yunet_file() -> bytes:
    """The weights, checked. Nothing is downloaded if FASTGABOR_MODELS or the cache has them."""
    own = _own_file()
    if own is None:
        return _from_hub()
    weights = own.read_bytes()
    if not _is_yunet(weights):
        raise ModelFileError(f"{own}: its sha256 is not that of YuNet's file; {_REMEDY}")
    return weights


def _is_yunet(weights: bytes) -> bool:
    return hashlib.sha256(weights).hexdigest() == SHA256


def _own_file() -> Path | None:
    """The file in the folder that FASTGABOR_MODELS names, if there is one."""
    named = os.environ.get("FASTGABOR_MODELS")
    if not named:
        return None
    folder = Path(os.path.expanduser(named))
    if not folder.is_dir():
        raise ModelFileError(f"FASTGABOR_MODELS must name a folder, and {named} is not one")
    if not (folder / NAME).is_file():
        return None
    return folder / NAME


def _from_hub() -> bytes:
    """The weights in Hugging Face's cache, which are downloaded if they are missing or wrong."""
    with needs_extra("detect", "Downloading YuNet"):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # Earlier releases of fastgabor asked for the main branch, and their users may be offline now.
    earlier = try_to_load_from_cache(REPOSITORY, NAME, revision="main")
    if isinstance(earlier, str):
        weights = Path(earlier).read_bytes()
        if _is_yunet(weights):
            return weights
    # The client checks no hash. It gives a cached file of our revision without asking the server,
    # and unless it is forced, it also reuses any file that it has for the server's ETag.
    for force in False, True:
        try:
            path = Path(hf_hub_download(REPOSITORY, NAME, revision=REVISION, force_download=force))
            weights = path.read_bytes()
            if _is_yunet(weights):
                return weights
            # The path is a link, which even a forced download would leave pointing at this file.
            path.unlink(missing_ok=True)
        except Exception as error:  # The client raises its own types, and its HTTP library's.
            cause = type(error).__name__
            raise ModelFileError(f"YuNet could not be downloaded ({cause}); {_REMEDY}") from error
    raise ModelFileError(f"the download's sha256 is not YuNet's; try again, or {_REMEDY}")
