import re

import numpy as np
import pytest
from ir_programs import softmax
from samples import sample

import fusile


@pytest.mark.parametrize(
    ("cpu", "division", "foreign"),
    [
        ("avx2", r"vdivps\s.*%ymm", "zmm"),
        ("avx512", r"vdivps\s.*%zmm", r"\.4s"),
        ("neon", r"fdiv(\s+v\d+)?\.4s", r"[xyz]mm\d"),
    ],
)
def test_kernels_use_the_whole_width_of_the_described_cpu(monkeypatch, cpu, division, foreign):
    monkeypatch.setenv("FUSILE_CPU", cpu)
    text = fusile.jit(softmax).ir(sample((130, 150), np.float32), stage="asm")
    assert re.search(division, text)
    assert not re.search(foreign, text)
