"""Finds, downloads or converts the GGUF file for a local model's name."""

import os
from pathlib import Path

from filelock import FileLock
from huggingface_hub import constants, hf_hub_download, list_repo_files, snapshot_download
from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError, RepositoryNotFoundError

from burnish.core.errors import BurnishError, InputError, ServiceError, describe
from burnish.core.progress import log
from burnish.core.records import digest
from burnish.local.convert import convert

_PREFERRED_QUANTIZATIONS = ("q4_0", "q4_k_m", "q8_0")


def obtain_gguf(name: str, folder: Path) -> Path:
    """`name` is a GGUF file, a checkpoint folder, a hub repository, or `OWNER/REPOSITORY/FILE.gguf`."""
    path = folder / Path(name).expanduser()
    if path.is_file():
        return path
    cache = Path(os.environ.get("BURNISH_MODEL_CACHE") or Path(constants.HF_HOME) / "burnish")
    origin = [(file, file.stat().st_mtime_ns) for file in sorted(path.glob("*.safetensors"))] or name
    target = cache / f"{Path(name).stem}-{digest(origin)[:12]}.gguf"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if target.exists():
            return target
        source = path if path.is_dir() else _download(name)
        draft = target.with_suffix(".partial")
        draft.unlink(missing_ok=True)
        if source.is_dir():
            convert(source, draft)
        else:
            draft.symlink_to(source)
        draft.replace(target)
    return target


def _download(name: str) -> Path:
    parts = name.split("/")
    repository, file = "/".join(parts[:2]), "/".join(parts[2:])
    if name.endswith(".gguf") and not file:
        raise InputError(f"local/{name}: no such file.")
    try:
        file = file or _pick_gguf(name, list_repo_files(repository))
        log.info("Downloading %s. This happens once.", name)
        if file:
            return Path(hf_hub_download(repository, file))
        return Path(snapshot_download(repository, allow_patterns=["*.json", "*.jinja", "model*.safetensors"]))
    except (HFValidationError, RepositoryNotFoundError, RemoteEntryNotFoundError) as error:
        raise InputError(f"local/{name}: no such file, folder or public model on the Hugging Face hub.") from error
    except BurnishError:
        raise
    except Exception as error:
        raise ServiceError(f"Could not download {name}: {describe(error)}") from error


def _pick_gguf(name: str, files: list[str]) -> str:
    """The repository's GGUF file, or "" if it is a checkpoint to convert."""
    candidates = [file for file in files if file.endswith(".gguf")]
    for quantization in _PREFERRED_QUANTIZATIONS:
        for file in candidates:
            if file.lower().endswith(f"{quantization}.gguf"):
                return file
    if len(candidates) > 1:
        raise InputError(f"{name} has several GGUF files. Name one, as in local/{name}/{candidates[0]}")
    return candidates[0] if candidates else ""
