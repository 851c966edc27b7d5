import runpy
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

EXAMPLE = Path(__file__).parents[2] / "examples" / "sentences.py"


def test_a_trained_encoder_matches_questions_to_their_answers():
    example = runpy.run_path(str(EXAMPLE))
    try:
        hf_hub_download(example["MODEL"], "onnx/model.onnx")
    except LocalEntryNotFoundError:
        pytest.skip("Hugging Face cannot be reached")
    questions = [
        "How do I bake bread?",
        "Where is my railway connection?",
        "What does GCC do?",
        "Gardening tips",
    ]
    vectors = example["embed"](questions + example["SENTENCES"])
    assert np.argmax(vectors[:4] @ vectors[4:].T, axis=1).tolist() == [0, 1, 2, 3]
