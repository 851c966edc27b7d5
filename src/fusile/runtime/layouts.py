"""The records that Python code fills in and generated code reads."""

import functools
import itertools
import struct

BYTE, INT, WORD, POINTER = "b", "i", "q", "P"
BYTES_DATA_OFFSET = bytes.__basicsize__ - 1


def padding(size: int) -> str:
    return f"{size}x"


class Layout:
    """A C struct. Fields have the format codes of the `struct` module."""

    def __init__(self, **fields: str) -> None:
        self.fields = fields
        self._struct = struct.Struct("".join(fields.values()))
        self.size = self._struct.size

    @functools.cached_property
    def offsets(self) -> dict[str, int]:
        prefixes = itertools.accumulate(self.fields.values())
        return {
            name: struct.calcsize(prefix) - struct.calcsize(code)
            for (name, code), prefix in zip(self.fields.items(), prefixes)
        }

    def pack(self, **values: int) -> bytes:
        """Fields that are left out are zero."""
        assert values.keys() <= self.fields.keys()
        return self._struct.pack(*(values.get(name, 0) for name in self.fields))


FIRM_SHARE = 64  # the memory pool holds on to up to 1/64 of what the process may use
MAX_POOL_BYTES = 1 << 30
SETTINGS = Layout(
    default_threads=WORD, pool_limit=WORD, firm_pool_limit=WORD, use_huge_pages=WORD, grain=WORD
)

# The objects and NumPy functions that the dispatcher uses. Their addresses differ in every process.
ENVIRONMENT = Layout(
    missing=POINTER,
    none=POINTER,
    true=POINTER,
    array_type=POINTER,
    bool_type=POINTER,
    cell_type=POINTER,
    complex_type=POINTER,
    dict_type=POINTER,
    float_type=POINTER,
    function_type=POINTER,
    getset_type=POINTER,
    int_type=POINTER,
    list_type=POINTER,
    member_type=POINTER,
    method_type=POINTER,
    builtin_type=POINTER,
    module_type=POINTER,
    named_field_type=POINTER,
    str_type=POINTER,
    tuple_type=POINTER,
    type_type=POINTER,
    suspension_type=POINTER,
    generic_getattr=POINTER,
    generic_setattr=POINTER,
    error_state=POINTER,  # NumPy's context variable
    judged_error_states=POINTER,  # a list: the last value under which programs run, and the last other
    judge_error_state=POINTER,
    share_a_file=POINTER,
    reject_status=POINTER,
    memory_handler=POINTER,
    new_array=POINTER,
    new_dtype=POINTER,
    new_scalar=POINTER,
    set_base=POINTER,
)

SERVICES = ("take_exit", "call_out", "probe", "catch")  # see native/callouts.py

# A call's frame has two parts. Its objects are the pending one, those of the slots, then the leaves.
# Its words are the inputs, two bounds per slot, then the results, and room to check the inputs again.
VARIANT = Layout(
    positional=WORD,
    keywords=POINTER,
    slots=POINTER,
    slot_count=WORD,
    writes_inputs=WORD,
    disjoint=POINTER,
    disjoint_count=WORD,
    rechecks=POINTER,
    recheck_count=WORD,
    probes=POINTER,
    classes=POINTER,  # see heap.py
    class_count=WORD,
    exits=POINTER,
    exit_count=WORD,
    object_count=WORD,
    frame_bytes=WORD,
    first_result=WORD,
    first_spare=WORD,
    main=POINTER,
    callbacks=POINTER,
    threads=WORD,
    fallback=POINTER,
    counts=POINTER,  # words: `RUNS`, `RESTARTS`, and from `CALLOUTS` on one for each exit
    watch=POINTER,  # `recheck`, if polls are to call it
    **dict.fromkeys(SERVICES, POINTER),
)

RUNS, RESTARTS, CALLOUTS = range(3)
CALLEE = -1  # as the `parent` of a slot without `read`; any other is the position of an argument

SLOT = Layout(
    read=POINTER,  # see native/sources.py
    parent=WORD,
    key=POINTER,
    position=WORD,
    read_in_python=POINTER,
    must_be_missing=WORD,
    twin=WORD,  # one more than the slot whose object this one must have, or 0
    check=POINTER,  # see native/guards.py; null if any object passes
    expected=POINTER,
    check_in_python=POINTER,
    first_word=WORD,
    size=WORD,  # a container's length, a number's bytes or an array's rank
    dtypes=WORD,  # a bit for each type number
    item_shift=WORD,
    written=WORD,
    plain_setter=WORD,
    axes=POINTER,  # innermost first
    first_bound=WORD,
)
RECHECK = Layout(slot=WORD, reads=WORD, checks=WORD, word_count=WORD)
AXIS = Layout(axis=WORD, kind=WORD)
BOUNDS = Layout(low=WORD, high=WORD)
DISJOINT = Layout(first=WORD, second=WORD)  # the `first_bound` of two slots

EXIT = Layout(leaves=POINTER, leaf_count=WORD, as_tuple=WORD, finish=POINTER)
LEAF = Layout(
    box=POINTER,  # see native/boxing.py; null for an object of the heap
    first_word=WORD,
    value=POINTER,  # a constant or a dtype
    slot=WORD,
    is_array=WORD,
    rank=WORD,
    unit=WORD,  # the bytes that a stride counts
    writeable=WORD,
)
