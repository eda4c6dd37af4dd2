"""Finding an encoder's files in a folder or on the Hugging Face Hub, and reading its own settings.

Only `fetch` may use the network. It does so for a name that the user has given, never for a model file's.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...errors import InputError, quote, require
from ...lazy import cached_property

ENVIRONMENT_VARIABLE = "TALLYBAYES_ENCODER"

# In order of preference. For one text at a time, 8-bit weights are 1.5 times as fast as floats.
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_POOLING_FILE = "1_Pooling/config.json"
_SETTINGS = (
    "tokenizer.json",
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    _POOLING_FILE,
)
# The flags of sentence-transformers' pooling module, and its names for them. A mean that is divided by
# the root of the length is the same as the plain mean once it has unit length.
_POOLINGS = {
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_cls_token": "cls",
    "pooling_mode_lasttoken": "lasttoken",
    "pooling_mode_max_tokens": "max",
}
_DEFAULT_TOKENS = 128  # For an encoder that states no limit.
# Where only the tokeniser states a limit, it is capped at the positions that BERT and its like have.
_MOST_ASSUMED_TOKENS = 512
# A tokeniser that has no limit states a huge number. From this one on, it is taken for none.
_NO_LIMIT_TOKENS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class EncoderFiles:
    """All that decides which vector a text gets."""

    weights: bytes  # An ONNX model.
    tokenizer: str  # A tokenizer.json that truncates to `most_tokens` and does not pad.
    most_tokens: int
    pooling: str
    lower_case: bool
    # The same files as models of format version 2 read them, where that was to another length.
    former: EncoderFiles | None = None

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.weights)
        digest.update(json.dumps([self.tokenizer, self.pooling, self.lower_case]).encode())
        return digest.hexdigest()


_adopted: dict[str | None, EncoderFiles] = {}  # By fingerprint. See `adopt`.
_downloaded: dict[str, Path] = {}  # So that cross-validation does not ask the Hub again for each fold.


class RecordedName(str):
    """An encoder's name that came from a model file. Not even a new `fit` downloads it."""


def fetch(name: str, *, to_train: bool = True) -> tuple[str, list[EncoderFiles]]:
    """The name to record, and the encoders in this folder or Hub repository, the preferred one first."""
    if isinstance(name, RecordedName):
        return str(name), [find(name)]
    folder = Path(name).expanduser()
    if folder.is_dir():
        name = os.path.abspath(folder)
    elif _is_hub_name(name):
        folder = _download(name)
    else:
        raise InputError(
            f"The encoder {quote(name, 200)} is not a folder. "
            "Give one, or a Hugging Face name such as 'Xenova/all-MiniLM-L6-v2'."
        )
    if not (found := list(_encoders_in(folder))):
        raise InputError(
            f"The encoder {quote(name, 200)} lacks tokenizer.json, or ONNX weights in onnx/model.onnx or "
            "model.onnx. Give one that has both, such as 'Xenova/all-MiniLM-L6-v2'."
        )
    if to_train and _lacks_pooling(folder):
        raise InputError(
            f"The encoder {quote(name, 200)} is incomplete: its modules.json lists a pooling step, but "
            f"{_POOLING_FILE} is missing. Download or copy it again."
        )
    return name, found


def adopt(encoders: Iterable[EncoderFiles]) -> None:
    """Let `find` give these, which another process has sent, in place of any that it sent before."""
    global _adopted
    _adopted = {files.fingerprint: _adopted.get(files.fingerprint, files) for files in encoders}


def find(name: str, fingerprint: str | None = None) -> EncoderFiles:
    """The encoder that a model was trained with, from this machine's disk alone."""
    if fingerprint in _adopted:
        return _adopted[fingerprint]
    different = False
    for folder in _local_folders(name):
        for files in _encoders_in(folder):
            if fingerprint in (None, files.fingerprint):
                return files
            different = True
    problem = "the one found here is different" if different else "it is not on this machine"
    download = f", or download it with `hf download {name}`" if _is_hub_name(name) else ""
    raise InputError(
        f"This model was trained with the encoder {quote(name, 200)}, but {problem}, and a saved model "
        "never downloads one. Supply it with tallybayes.load(path, encoder=NAME_OR_FOLDER) or --encoder, "
        f"or set {ENVIRONMENT_VARIABLE} to its folder{download}."
    )


def _is_hub_name(name: str) -> bool:
    return re.fullmatch(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?", name, re.ASCII) is not None


def _local_folders(name: str) -> Iterator[Path]:
    if supplied := os.environ.get(ENVIRONMENT_VARIABLE):
        yield Path(supplied).expanduser()
    if _is_hub_name(name):
        yield from _cached_revisions(name)  # All, since the repository may have changed since training.
    elif not name.startswith(("\\\\", "//")):  # Looking at such a path makes Windows contact that host.
        yield Path(name)


def _cached_revisions(name: str) -> list[Path]:
    """The folders in Hugging Face's cache that hold this repository, the latest first."""
    cache = Path(require("huggingface_hub.constants", "encoder").HF_HUB_CACHE)
    folders = cache.glob(f"models--{name.replace('/', '--')}/snapshots/*")
    return sorted(folders, key=os.path.getmtime, reverse=True)


def _download(name: str) -> Path:
    hub = require("huggingface_hub", "encoder")
    if name in _downloaded and _downloaded[name].is_dir():
        return _downloaded[name]
    earlier = [folder for folder in _cached_revisions(name) if _weights_in(folder)]
    try:
        # The weights come last, so that a download that breaks off leaves nothing that could be run.
        hub.snapshot_download(name, allow_patterns=list(_SETTINGS))
        for weights in _WEIGHTS:  # A pattern that matches no file is skipped.
            folder = Path(hub.snapshot_download(name, allow_patterns=[*_SETTINGS, weights]))
            if (folder / weights).is_file():
                break
    except Exception as error:  # Its errors' classes depend on its version and its HTTP client.
        if earlier:
            return earlier[0]
        raise InputError(
            f"The encoder {quote(name)} is not a folder, and could not be downloaded from Hugging Face "
            f"({quote(str(error), 200)}). Check the name and the connection, or give a folder."
        ) from error
    if not _lacks_pooling(folder):  # Without a connection, the client may give a part of a repository.
        _downloaded[name] = folder
    return folder


def _weights_in(folder: Path) -> list[str]:
    has_tokenizer = os.path.isfile(folder / "tokenizer.json")
    return [weights for weights in _WEIGHTS if has_tokenizer and os.path.isfile(folder / weights)]


def _lacks_pooling(folder: Path) -> bool:
    modules = folder / "modules.json"
    return (
        modules.is_file() and b'Pooling"' in modules.read_bytes() and not (folder / _POOLING_FILE).is_file()
    )


def _encoders_in(folder: Path) -> Iterator[EncoderFiles]:
    for weights in _weights_in(folder):
        stats = [(folder / file).stat() for file in (weights, *_SETTINGS) if (folder / file).is_file()]
        versions = tuple((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats)
        files = _read(folder.absolute(), weights, versions)
        yield from filter(None, (files, files.former))


@lru_cache(maxsize=4)
def _read(folder: Path, weights: str, versions: object) -> EncoderFiles:
    """`versions` makes the cache notice that a file has changed."""

    def settings(file: str) -> Any:
        return json.loads((folder / file).read_bytes()) if (folder / file).is_file() else {}

    try:
        tokenizer, config, modules, sentence, pooling = map(settings, _SETTINGS)
        for module in modules:
            if (step := module["type"].rpartition(".")[2]) not in ("Transformer", "Pooling", "Normalize"):
                raise ValueError(f"it has a {step} module, which ONNX exports leave out")
        most_tokens = int(
            sentence.get("max_seq_length")
            or (tokenizer.get("truncation") or {}).get("max_length")
            or min(config.get("model_max_length") or _DEFAULT_TOKENS, _MOST_ASSUMED_TOKENS)
        )
        files = EncoderFiles(
            (folder / weights).read_bytes(),
            _truncating(tokenizer, most_tokens),
            most_tokens,
            _pooling(pooling),
            bool(sentence.get("do_lower_case")),
        )
        # Where sentence-transformers writes no max_seq_length, it reads as far as model_max_length.
        stated = int(config.get("model_max_length") or 0)
        tokenizer_decides = (modules or sentence) and not sentence.get("max_seq_length")
        if tokenizer_decides and 0 < stated < _NO_LIMIT_TOKENS and stated != most_tokens:
            return replace(files, tokenizer=_truncating(tokenizer, stated), most_tokens=stated, former=files)
        return files
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"The encoder in {quote(str(folder), 200)} cannot be used: {quote(str(error), 200)}. "
            "Give another, such as 'Xenova/all-MiniLM-L6-v2'."
        ) from None


def _truncating(tokenizer: dict[str, Any], most_tokens: int) -> str:
    truncation = {"direction": "Right", "max_length": most_tokens, "strategy": "LongestFirst", "stride": 0}
    return json.dumps(tokenizer | {"truncation": truncation, "padding": None})


def _pooling(config: dict[str, Any]) -> str:
    modes = config.get("pooling_mode") or [mode for flag, mode in _POOLINGS.items() if config.get(flag)]
    first, *others = [modes] if isinstance(modes, str) else modes or ["mean"]
    if others or first not in _POOLINGS.values():
        raise ValueError(f"it pools by {modes}, where one of {', '.join(_POOLINGS.values())} is needed")
    return str(first)
