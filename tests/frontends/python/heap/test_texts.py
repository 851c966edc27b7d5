"""Strings and bytes as data."""

import numpy as np
from agreement import assert_agrees, assert_raises, programs
from programs import Programs

import fusile

native = Programs()
TEXT = "It was the best of times, it was the worst of times: 12 of 300"


def edit_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        corner, row[0] = row[0], i
        for j in range(1, len(b) + 1):
            corner, row[j] = row[j], min(row[j] + 1, row[j - 1] + 1, corner + (x != b[j - 1]))
    return row[-1]


@native.on(TEXT + " naïve ☃ 𝄞", 3)
def shifted(text, by):
    out = ""
    for c in text:
        out += chr((ord(c) - 97 + by) % 26 + 97) if "a" <= c <= "z" else c
    return out, out[::-2], out[-9:], "-".join(reversed(out)), out[3] + out[:2]


@native.on("ACGTTGCA" * 20, 3)
def fragments(dna, k):
    found, other = {}, {"A": "T", "C": "G", "G": "C", "T": "A"}
    for i in range(len(dna) - k + 1):
        found[dna[i : i + k]] = i
    return found, "".join(other[c] for c in dna), sum(c in "GC" for c in dna), "TTG" in dna


@native.on(TEXT)
def pythons_own_methods(text):
    words = [word.strip(",:").lower() for word in text.split()]
    numbers = [int(word) for word in words if word.isdigit()]
    return sorted(words), numbers, [f"{n:04d} {word!r}" for n, word in zip(numbers, words)], str(len(text))


@native.on(bytes(range(200)))
def checksum(data):
    total = 0
    for byte in data[10:]:
        total = (total * 31 + byte) % 65521
    return total, data[5], data[3:6] + b"x", data == b""


@native.on("abcdefghijklmnopqrstuvwxyz", 6)
def shares_no_characters_by_mistake(text, n):
    stem = text + "!"
    return [stem + str(k) for k in range(n)], stem


@native.each()
def test_is_machine_code(function, args):
    assert_agrees(function, *args)


def test_one_program_serves_every_string():
    compiled = fusile.jit(edit_distance, strict=True)
    for pair in (("kitten", "sitting"), ("flaw", "lawn"), ("", "abc"), ("añob", "a☃"), (TEXT, TEXT[::-1])):
        assert_agrees(compiled, *pair)
    assert len(programs(compiled)) == 1


def test_a_string_that_decides_the_code_stays_a_constant():
    compiled = fusile.jit(lambda form, x: np.einsum(form, x) * len(form), strict=True)
    for form in ("ij->i", "ij->j", "ii->i", "ij->ji"):
        assert_agrees(compiled, form, np.eye(9))


def test_an_index_is_checked():
    assert_raises(IndexError, lambda text: [text[k] for k in range(100)], TEXT)
