"""The `represent` stage: chooses between dense and CSR, and how each product is computed.

y = a @ b @ v        ->    y = a @ (b @ v)
z = dense(s) @ v           z = sparse.multiply(s, v)

The rewrites are in `products/`, `sparse/` and `layouts.py`.
"""

from xdsl.dialects.builtin import ModuleOp

from fusile.analysis.aliasing import Aliases
from fusile.analysis.structure import blocks_in, host_function, new_labels
from fusile.passes.algebra import remove_dead_code
from fusile.passes.layouts import choose_layouts
from fusile.passes.products.chains import order_chains
from fusile.passes.products.diagonals import compute_only_lines
from fusile.passes.products.naming import name_generated_products
from fusile.passes.products.narrowing import use_narrow_operands
from fusile.passes.products.sums import sum_before_multiplying
from fusile.passes.sparse.representation import choose_representations
from fusile.passes.sparse.sampling import compute_only_samples


def represent(module: ModuleOp, *, reassociate: bool) -> None:
    main = host_function(module)
    if choose_representations(main):
        remove_dead_code(module)
    compute_only_samples(main)
    aliases, labels = Aliases(main), new_labels(main)
    for block in list(blocks_in(main)):
        if reassociate:
            order_chains(block, main, aliases, labels)
        compute_only_lines(block, aliases)
        if reassociate:
            sum_before_multiplying(block, aliases, labels)
    use_narrow_operands(main, aliases)  # last, so that the other rewrites see one dtype
    remove_dead_code(module)
    choose_layouts(main)
    name_generated_products(main)
