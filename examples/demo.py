"""Three plain NumPy functions on real data, each timed with and without `fusile.jit`.

The data ships with scikit-learn:

- "china.jpg", a photograph by Flickr user danielbuechele, under CC BY 2.0.
- Handwritten digits, from E. Alpaydin and C. Kaynak's set in the UCI Machine Learning Repository.
"""

import sys
import time

import numpy as np
from sklearn.datasets import load_digits, load_sample_image

import fusile


def palette(pixels, colours, steps):
    """The main colours of an image, by k-means."""
    centres = pixels[:: len(pixels) // colours][:colours].copy()
    for _ in range(steps):
        nearest = ((pixels[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)
        for j in range(colours):
            centres[j] = pixels[nearest == j].mean(axis=0)
    return centres


def denoise(image, steps):
    """Diffusion that slows down at edges, and so keeps them."""
    u = image.copy()
    for _ in range(steps):
        down, right = u[1:, :] - u[:-1, :], u[:, 1:] - u[:, :-1]
        down, right = down * np.exp(-((down / 0.1) ** 2)), right * np.exp(-((right / 0.1) ** 2))
        u[1:-1, 1:-1] += 0.2 * (down[1:, 1:-1] - down[:-1, 1:-1] + right[1:-1, 1:] - right[1:-1, :-1])
    return u


def classify(known, labels, unknown):
    """The label of each image's nearest neighbour."""
    distances = np.abs(unknown[:, None, :] - known[None, :, :]).sum(axis=-1)
    return labels[distances.argmin(axis=1)]


def timed(function, args, calls=1):
    """The result, and the least time of a call in milliseconds."""
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        result = function(*args)
        times.append(1e3 * (time.perf_counter() - start))
    return result, min(times)


def compare(function, *args):
    compiled = fusile.jit(function, strict=True)  # the same as writing the decorator above it
    _, first = timed(compiled, args)
    got, ours = timed(compiled, args, calls=5)
    want, theirs = timed(function, args, calls=3)
    same = got.dtype == want.dtype and got.shape == want.shape and np.allclose(got, want, rtol=1e-9, atol=0)
    times = f"{theirs:9.1f}{ours:9.1f}{theirs / ours:9.1f}x{first:12.0f}"
    print(f"{function.__name__:10}{times}  {'agree' if same else 'DIFFER'}", flush=True)
    return same


def main():
    photograph = load_sample_image("china.jpg") / 255
    digits, labels = load_digits(return_X_y=True)
    known, unknown = slice(1000), slice(1000, None)
    samples = digits[known], labels[known], digits[unknown]

    print(__doc__)
    print(f"{'ms':10}{'NumPy':>9}{'Fusile':>9}{'speed-up':>10}{'first call':>12}  answers")
    agreed = [
        compare(palette, photograph.reshape(-1, 3), 8, 10),
        compare(denoise, photograph.mean(axis=2), 50),
        compare(classify, *samples),
    ]
    print("\nThe first call compiles. Run this again, and it loads the code from the disk cache.")
    compiled = fusile.jit(classify, strict=True)
    print(
        f"classify reads {np.mean(compiled(*samples) == labels[unknown]):.1%} of the unseen digits rightly.\n"
    )
    print(compiled.explain(*samples))
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
