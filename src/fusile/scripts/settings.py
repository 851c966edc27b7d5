"""How a script is compiled and run, apart from what the front end is asked."""

import enum
from typing import TYPE_CHECKING, NamedTuple

from fusile.options import Options

if TYPE_CHECKING:
    from fusile.explain.recording import Recorder

WHOLE_STAGES = ("parse", "sql", "queries", "infer", "algebra", "represent", "split")
PART_STAGES = ("tile", "nests", "fuse", "place", "schedule", "buffers", "ukernels", "llvm", "asm")
# What `--explain` takes, with the stage after which it prints. DAPHNE's names come first.
EXPLAINED: dict[str, str | None] = {
    "parsing": "parse",
    "parsing_simplified": "parse",
    "property_inference": "infer",
    "columnar": "queries",
    "select_matrix_repr": "represent",
    "transfer_data_props": "represent",
    "phy_op_selection": "represent",
    "type_adaptation": "represent",
    "vectorized": "fuse",
    "obj_ref_mgnt": "buffers",
    "codegen": "schedule",
    "kernels": "ukernels",
    "mlir_codegen_sparsity_exploiting_op_fusion": None,
    "mlir_codegen_daphneir_to_mlir": None,
    "mlir_codegen_mlir_specific": None,
    **{stage: stage for stage in (*WHOLE_STAGES, "cluster", *PART_STAGES)},
}


class Mode(enum.Enum):
    """Which code becomes machine code."""

    WORTHWHILE = "worthwhile"
    PYTHON = "python"
    NATIVE = "native"


class ProductOptions(NamedTuple):
    """DAPHNE's options for matrix products. None leaves the choice to the description of the CPU."""

    tile: bool = False  # the register tile is worked out from the registers, and not looked up
    fixed_tile_sizes: tuple[int, ...] = ()  # rows, columns and depth
    vec_size_bits: int | None = None
    unroll_factor: int | None = None
    unroll_jam_factor: int | None = None
    num_vec_registers: int | None = None
    invert_loops: bool = False


class Settings(NamedTuple):
    options: Options = Options()
    mode: Mode = Mode.WORTHWHILE
    releases: bool = True  # each matrix, after its last use
    products_by_blas: bool = False
    products: ProductOptions = ProductOptions()
    explain: tuple[str, ...] = ()  # keys of `EXPLAINED`
    recorder: "Recorder | None" = None  # for `--report`

    @property
    def is_watched(self) -> bool:
        """Whether the stages are to be shown, so that stored code will not do."""
        return bool(self.explain) or self.recorder is not None

    @property
    def code_key(self) -> str:
        return repr(self._replace(options=self.options._replace(threads=None), recorder=None))
