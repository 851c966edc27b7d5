"""`fusile run model.onnx name=file.npy`."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fusile.onnx.session import InferenceSession


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fusile run", description="Run an ONNX model, and print its outputs."
    )
    parser.add_argument("model", help="a .onnx file")
    parser.add_argument("inputs", nargs="*", metavar="name=file.npy", help="one for each input of the model")
    parser.add_argument("-o", "--output", metavar="FOLDER", help="write each output there, as a .npy file")
    parser.add_argument("--strict", action="store_true", help="refuse a node that does not compile")
    parser.add_argument("--target", help="as for jit, such as cuda")
    parser.add_argument("--threads", type=int, help="the most threads to use")
    parser.add_argument(
        "--explain", action="store_true", help="say what would run each node, and run nothing"
    )
    parser.add_argument("--ir", metavar="STAGE", help="print the program after this stage, and run nothing")
    parser.add_argument("--report", metavar="PAGE.html", help="time each kernel, and write the explanation")
    return parser


def read_feed(given: Sequence[str]) -> dict[str, Any]:
    feed = {}
    for name, equals, path in (each.partition("=") for each in given):
        if not equals or name in feed:
            raise ValueError(f"give the input {name!r} once, as name=file.npy")
        try:
            feed[name] = np.lib.format.open_memmap(path, "r")  # which checks its shape against its size
        except (ValueError, EOFError) as error:
            raise ValueError(f"the input {name!r} cannot be read from {path}: {error}") from None
    return feed


def main(arguments: Sequence[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    feed = read_feed(options.inputs)
    session = InferenceSession(
        options.model,
        strict=options.strict,
        target=options.target,
        threads=options.threads,
        profile=bool(options.report),
    )
    if options.explain or options.ir:
        print(session.ir(feed, options.ir) if options.ir else session.explain(feed))
        return
    written = set[str]()
    for place, (output, result) in enumerate(zip(session.get_outputs(), session.run(None, feed))):
        if options.output is None:
            print(f"{output.name}: {output.type} {list(getattr(result, 'shape', ()))}\n{result}")
            continue
        stem = re.sub(r"[^\w-]", "_", output.name, flags=re.ASCII)[:200]
        path = Path(options.output, f"{stem}.{place}.npy" if stem.lower() in written else f"{stem}.npy")
        written.add(stem.lower())
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, result, allow_pickle=False)
        print(f"{output.name}: {path}")
    if options.report:
        session.explain(feed).save(options.report)
