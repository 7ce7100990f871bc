"""Gets YuNet's weights, from a folder of the user's or from Hugging Face."""

import hashlib
import os
from pathlib import Path

from .._runtime.errors import ModelFileError, needs_extra

REPOSITORY = "opencv/face_detection_yunet"
NAME = "face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_REMEDY = (
    f"get {NAME} from the Hugging Face model {REPOSITORY}, put it in a folder,"
    " and name that folder in the environment variable FASTGABOR_MODELS"
)


def yunet_file() -> bytes:
    """The weights, checked. Nothing is downloaded if FASTGABOR_MODELS or the cache has them."""
    folder = os.environ.get("FASTGABOR_MODELS")
    own = Path(folder, NAME).expanduser() if folder else None
    path = own if own and own.is_file() else _downloaded()
    weights = path.read_bytes()
    if hashlib.sha256(weights).hexdigest() != SHA256:
        raise ModelFileError(f"{path}: its sha256 is not that of YuNet's file; {_REMEDY}")
    return weights


def _downloaded() -> Path:
    with needs_extra("detect", "Downloading YuNet"):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(REPOSITORY, NAME), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(REPOSITORY, NAME))
    except Exception as error:  # The client raises its own types, and those of its HTTP library.
        cause = type(error).__name__
        raise ModelFileError(f"YuNet could not be downloaded ({cause}); {_REMEDY}") from error
