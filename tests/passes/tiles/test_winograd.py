import numpy as np
import pytest
from models import compiled, floats, model_of

from fusile.onnx import InferenceSession

LAYER = "c = Conv<pads={pads}, group={groups}>(x, w, b)  r = Relu(c)  y = Mul(r, c)"


def weights(features, depth):
    return {"w": floats(features, depth, 3, 3), "b": floats(features)}


@pytest.mark.parametrize("sizes", [False, True])
@pytest.mark.parametrize(
    ("shape", "features", "pads", "groups"),
    [
        ((1, 64, 29, 31), 80, [1, 1, 1, 1], 1),
        ((3, 32, 13, 18), 37, [0, 0, 0, 0], 1),
        ((1, 128, 11, 11), 192, [2, 0, 1, 3], 1),
        ((2, 64, 30, 9), 96, [1, 1, 1, 1], 2),
    ],
)
def test_squares_cover_any_image(shape, features, pads, groups, sizes):
    feeds = {"x": floats(*shape)}
    body = LAYER.format(pads=pads, groups=groups)
    session = compiled(body, feeds, weights(features, shape[1] // groups), sizes=sizes)
    assert "Winograd" in session.explain(feeds)


@pytest.mark.parametrize("attributes", ["strides=[2, 2]", "dilations=[2, 2]", "strides=[1, 2]"])
def test_other_convolutions_are_direct(attributes):
    feeds = {"x": floats(1, 32, 40, 40)}
    session = compiled(f"y = Conv<{attributes}>(x, w, b)", feeds, weights(64, 32))
    assert "brgemm" in session.explain(feeds) and "Winograd" not in session.explain(feeds)


def test_the_bits_do_not_depend_on_the_threads():
    feeds = {"x": floats(1, 64, 30, 30)}
    model = model_of(LAYER.format(pads=[1] * 4, groups=1), feeds, weights(200, 64))
    one, two = (InferenceSession(model, threads=count).run(None, feeds)[0] for count in (1, 2))
    assert np.array_equal(one, two)
