"""Data files and their `.meta`, sound but for one or two fields."""

import io
import json
import random
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse

from fusile.library.files import dbdf

_CELLS = np.array([[0, 1, 0], [2, 0, 3]])
_TYPES = dict(
    zip(
        ["si8", "si32", "si64", "ui8", "ui32", "ui64", "f32", "f64"],
        ["i1", "i4", "i8", "u1", "u4", "u8", "f4", "f8"],
    )
)
_COUNTS = [0, 1, 2, 3, 6, 255, 2**20 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**48, 2**63, 2**64 - 1]
_JSON = [
    *(
        *_COUNTS,
        -1,
        -2,
        2.0,
        2.5,
        1e400,
        float("nan"),
        10**400,
        None,
        True,
        "",
        "2",
        "\ud800",
        'a\0\n"',
        "x" * 9999,
    ),
    *(*_TYPES, "str", "bool", "F64", [], {}, [[]], [{}], [None] * 3, [{}] * 3, {"valueType": "f64"}),
]
# Where each field of a .dbdf header lies, and how it is packed. Then come a sparse block's count and indices.
_FIELDS = {0: "B", 1: "B", 2: "Q", 10: "Q", 18: "B", 19: "Q", 27: "Q", 35: "I", 39: "I", 43: "B", 44: "B"}
_FIELDS |= dict.fromkeys(range(45, 101, 8), "Q")
_USES = [
    'X = readMatrix("{}"); print(nrow(X)); if (ncell(X) < 99 && nrow(X) + ncol(X) < 99) print(X @ t(X));',
    'X = readFrame("{}"); if (nrow(X) + ncol(X) < 99) print(X);',
]


class Case(NamedTuple):
    name: str
    data: bytes
    meta: bytes | None
    script: str

    def save(self):
        Path(self.name).write_bytes(self.data)
        Path(f"{self.name}.meta").unlink(missing_ok=True)
        if self.meta is not None:
            Path(f"{self.name}.meta").write_bytes(self.meta)


def _sound_dbdf(chance, kind):
    file, cells = io.BytesIO(), _CELLS.astype(_TYPES[kind])
    dbdf.write_matrix(file, scipy.sparse.csr_array(cells) if chance.random() < 0.5 else cells)
    return bytearray(file.getvalue())


def _put(data, place, number):
    packed = struct.pack(f"<{_FIELDS[place]}", number % 256 ** struct.calcsize(_FIELDS[place]))
    data[place : place + len(packed)] = packed


def _with_bytes_changed(chance, data):
    data, place = bytearray(data), chance.randrange(len(data))
    data[place : place + chance.choice([0, 1, 1, 9999])] = chance.randbytes(chance.choice([0, 1, 1, 8]))
    return data


def _damaged_dbdf(chance, data):
    match chance.randrange(4):
        case 0:
            return _with_bytes_changed(chance, data)
        case 1:  # a header that agrees with itself, on a matrix that needs no data
            for places in ((2, 35), (10, 39)):
                extent = chance.choice([0, 1, 3, 255] if places[0] == 2 else [0, 1, 3, 2**15])
                for place in places:
                    _put(data, place, extent)
            _put(data, 43, chance.choice([0, 0, 1]))
            return data[:45]
    for place in chance.sample(list(_FIELDS), chance.choice([1, 1, 2])):
        _put(data, place, chance.choice(_COUNTS))
    return data


def _sound_meta(chance, kind):
    fields = {"numRows": 2, "numCols": 3} | chance.choice([{}, {"numNonZeros": 3}])
    schema = [{"label": label, "valueType": kind} for label in "abc"]
    return fields | chance.choice([{"valueType": kind}, {"schema": schema}])


def _damaged_meta(chance, fields):
    if chance.random() < 0.2:
        return bytes(
            _with_bytes_changed(chance, json.dumps(fields).encode(chance.choice(["utf-8", "utf-16"])))
        )
    for holder in chance.choices([fields, fields, *fields.get("schema", ())[:1]], k=chance.choice([1, 1, 2])):
        key = chance.choice([*holder, *holder, "schema", "valueType", "numNonZeros"])
        holder[key] = chance.choice(_COUNTS if key.startswith("num") and chance.random() < 0.6 else _JSON)
        if chance.random() < 0.15:
            del holder[key]
    return json.dumps(fields).encode()


def bad_dbdf(seed):
    kind = (chance := random.Random(seed)).choice(list(_TYPES))
    data, meta = (
        _damaged_dbdf(chance, _sound_dbdf(chance, kind)),
        json.dumps(_sound_meta(chance, kind)).encode(),
    )
    return Case(
        "m.dbdf", bytes(data), chance.choice([None, None, meta]), chance.choice(_USES).format("m.dbdf")
    )


def bad_meta(seed):
    kind = (chance := random.Random(seed)).choice(list(_TYPES))
    market = b"%%MatrixMarket matrix coordinate integer general\n2 3 3\n1 2 1\n2 1 2\n2 3 3\n"
    sound = {"m.dbdf": bytes(_sound_dbdf(chance, kind)), "m.csv": b"0,1,0\n2,0,3\n", "m.mtx": market}
    name, data = chance.choice(list(sound.items()))
    return Case(
        name, data, _damaged_meta(chance, _sound_meta(chance, kind)), chance.choice(_USES).format(name)
    )
