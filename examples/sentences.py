"""Finds the sentence that is nearest in meaning to a question, with a trained encoder from Hugging Face.

    python examples/sentences.py "How do I bake bread?"

It needs the extra `hub`, and downloads 90 MB on its first run.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from fusile.onnx import InferenceSession

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "Knead the dough, let it rise, and put it in a hot oven.",
    "The train to the coast leaves from platform four.",
    "A compiler turns source text into machine code.",
    "Tomatoes want full sun and a deep watering each week.",
]


def embed(sentences):
    """A unit vector for each."""
    tokens = Tokenizer.from_pretrained(MODEL).compile().encode_batch(sentences)  # padded to one length
    ids, mask = np.array([each.ids for each in tokens]), np.array([each.attention_mask for each in tokens])
    session = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), strict=True)
    (states,) = session.run(
        None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    )
    sums = (states * mask[..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


if __name__ == "__main__":
    question, *candidates = embed([" ".join(sys.argv[1:]) or "How do I bake bread?", *SENTENCES])
    for score, sentence in sorted(zip(candidates @ question, SENTENCES), reverse=True):
        print(f"{score:5.2f}  {sentence}")
