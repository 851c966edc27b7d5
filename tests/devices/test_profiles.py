import numpy as np

import fusile


def test_kernels_on_a_device_are_timed_and_drawn(target):
    def softmax(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    x = np.random.default_rng(0).random((300, 300), np.float32)
    compiled = fusile.jit(softmax, strict=True, target=target, profile=True)
    for _ in range(3):
        np.testing.assert_allclose(compiled(x), softmax(x), rtol=1e-5)
    ((step, tally),) = compiled._profile.tallies().items()
    assert step.on_device and (tally.runs, tally.bytes) == (2, 4 * x.nbytes)  # not the first
    page = compiled.explain(x)._repr_html_()
    assert (
        f"{step.name} on the device" in page
        and "roofs are measured" in page
        and 'class="failure"' not in page
    )
