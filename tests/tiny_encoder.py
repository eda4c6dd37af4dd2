"""A sentence encoder of a few kilobytes, laid out as a real one is. It knows a few synonyms."""

import json
import string

import numpy as np
import pytest

WIDTH = 16
MEANINGS = {
    "money": ["refund", "repay", "reimburse", "cash"],
    "parcel": ["delivery", "shipping", "courier", "postage"],
    "fault": ["broken", "crash", "defect", "faulty"],
}
FILLERS = ["the", "my", "please", "about", "today", "question"]
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
_WORDS = [word for words in MEANINGS.values() for word in words]
_LETTERS = [*string.ascii_lowercase, *string.digits]
VOCABULARY = [*SPECIAL, *_WORDS, *FILLERS, *_LETTERS, *(f"##{letter}" for letter in _LETTERS), ",", "."]


def table(seed=0):
    """Each token's vector before it meets its neighbours."""
    vectors = np.random.default_rng(seed).normal(0, 0.1, (len(VOCABULARY), WIDTH))
    for axis, words in enumerate(MEANINGS.values()):
        vectors[[VOCABULARY.index(word) for word in words], axis] += 1
    return vectors.astype(np.float32)


def states(tokens, seed=0):
    """What the encoder gives for these tokens, worked out without it."""
    vectors = table(seed)[[VOCABULARY.index(token) for token in tokens]]
    return np.tanh(vectors + vectors.mean(axis=0) / 4)


def build(folder, seed=0, settings=None):
    """Write the encoder, and any further JSON files in `settings`. Returns the folder's name."""
    pytest.importorskip("onnxruntime")  # It comes late to each new Python.
    from onnx import TensorProto, helper, numpy_helper

    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["own"]),
        helper.make_node("ReduceMean", ["own"], ["mean"], axes=[1]),
        helper.make_node("Mul", ["mean", "quarter"], ["context"]),
        helper.make_node("Add", ["own", "context"], ["mixed"]),
        helper.make_node("Tanh", ["mixed"], ["last_hidden_state"]),
    ]
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"])
        for name in ("input_ids", "attention_mask")
    ]
    output = helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["texts", "tokens", WIDTH])
    constants = {"table": table(seed), "quarter": np.array(0.25, np.float32)}
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "tiny", inputs, [output], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    (folder / "onnx/model.onnx").write_bytes(model.SerializeToString())
    for name, content in {"tokenizer.json": _TOKENIZER, **(settings or {})}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return str(folder)


def requests(n, seed=0, synonyms=slice(0, 2)):
    """Texts with one word of their label's meaning, and the labels. No two texts are alike."""
    random = np.random.default_rng(seed)
    labels = random.choice(list(MEANINGS), n).tolist()
    texts = [
        " ".join([*random.choice(FILLERS, 2), random.choice(MEANINGS[label][synonyms]), str(at)])
        for at, label in enumerate(labels)
    ]
    return texts, labels


_TOKENIZER = {
    "version": "1.0",
    "truncation": None,
    "padding": None,
    "added_tokens": [],
    "normalizer": {"type": "Lowercase"},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
    "decoder": None,
    "model": {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
        "vocab": {token: id for id, token in enumerate(VOCABULARY)},
    },
}
