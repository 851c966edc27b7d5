"""Each stage on IR text."""

import re

from ir_checks import check

BUFFER = "!array.buffer<float64>"


def program(body):
    """`%x` and `%y` are vectors of `%n` elements. `{name}` is the whole of one, and `alloc` makes another."""
    body = re.sub(r"\{(%\w+)\}", r"view(\1, [<%n>], [<d0>])", body)
    body = re.sub(r"= alloc\n", f"= array.alloc shape = [<%n>], order = [0] -> ({BUFFER})\n", body)
    return f"""
func.func @main(%a: {BUFFER} {{word = 0, slot = 1, group = 1}},
                %b: {BUFFER} {{word = 3, slot = 2, group = 2}},
                %n: !array.scalar<int64> {{word = 1, hint = 5000}}) {{
  %x = array.strided memory = %a, offset = <0>, shape = [<%n>], strides = [<1>],
    same_array = True -> ({BUFFER})
  %y = array.strided memory = %b, offset = <0>, shape = [<%n>], strides = [<1>],
    same_array = True -> ({BUFFER})
  {body}
}}"""


def test_algebra_shares_equal_temporaries_until_their_operand_changes():
    body = """
    %first = alloc
    array.map target = {%first}, operation = "exp", operands = [{%x}]
    %second = alloc
    array.map target = {%second}, operation = "exp", operands = [{%x}]
    array.map target = {%x}, operation = "add", operands = [{%first}, {%second}]
    %third = alloc
    array.map target = {%third}, operation = "exp", operands = [{%x}]
    array.map target = {%y}, operation = "negative", operands = [{%third}]
    array.leave exit = 0, words = []
    // CHECK: "exp"
    // CHECK-NEXT: "add", operands = [view(%first, {{.*}}), view(%first,
    // CHECK: view(%third, {{.*}} "exp"
    """
    check("algebra", program(body))


def test_algebra_removes_unused_work_but_keeps_checks():
    body = """
    %unused = alloc
    %fits = array.apply operation = "greater", operands = [<%n>, <0>] -> (!array.scalar<bool>)
    array.check condition = %fits, exit = 1, words = []
    array.map target = {%unused}, operation = "exp", operands = [{%x}]
    array.leave exit = 0, words = []
    // CHECK: func.func @main
    // CHECK-NEXT: %fits =
    // CHECK-NEXT: array.check
    // CHECK-NEXT: array.leave
    """
    check("algebra", program(body))


def test_algebra_moves_a_reshape_above_an_elementwise_statement():
    body = """
    %flat = array.alloc shape = [<6>], order = [0] -> (!array.buffer<float64>)
    array.map target = view(%flat, [<6>], [<d0>]), operation = "exp", operands = [view(%x, [<6>], [<d0>])]
    %grid = array.strided memory = %flat, offset = <0>, shape = [<2>, <3>], strides = [<3>, <1>],
      same_array = False -> (!array.buffer<float64>)
    array.reduce target = view(%y, [<2>, <3>], [<d0>]), operation = "add",
      source = view(%grid, [<2>, <3>], [<d0>, <d1>]), axes = [1]
    array.leave exit = 0, words = []
    // CHECK: %[[X:.*]] = array.strided memory = %x, offset = <0>, shape = [<2>, <3>]
    // CHECK-NEXT: %[[T:.*]] = array.alloc shape = [<2>, <3>]
    // CHECK-NEXT: array.map target = view(%[[T]], {{.*}} operands = [view(%[[X]],
    // CHECK-NEXT: array.reduce {{.*}} source = view(%[[T]],
    """
    check("algebra", program(body))


def test_fuse_puts_a_chain_and_its_reduction_in_one_loop():
    body = """
    %scaled = alloc
    array.map target = {%scaled}, operation = "multiply", operands = [{%x}, float64("2.5")]
    %grown = alloc
    array.map target = {%grown}, operation = "exp", operands = [{%scaled}]
    array.reduce target = view(%y, [<%n>], [<0>]), operation = "add", source = {%grown}, axes = [0]
    array.leave exit = 0, words = []
    // CHECK-NOT: array.alloc
    // CHECK: array.launch kernel = "[[KERNEL:kernel_[0-9a-f]+]]"
    // CHECK-NEXT: array.leave
    // CHECK: func.func @[[KERNEL]]
    // CHECK-NOT: memref.alloca
    // CHECK: linalg.generic {{.*}} iterator_types = ["reduction"]
    // CHECK: arith.constant 2.5
    // CHECK-NEXT: arith.mulf
    // CHECK-NEXT: math.exp
    // CHECK-NEXT: arith.addf
    // CHECK-NOT: linalg.generic
    """
    check("fuse", program(body))


def test_fuse_gives_equal_kernels_one_name_and_keeps_a_store_between_them():
    body = """
    array.map target = {%x}, operation = "exp", operands = [{%x}]
    %head = array.load source = view(%x, [], [<0>]) -> (!array.scalar<float64>)
    array.store target = view(%y, [], [<1>]), value = %head
    array.map target = {%y}, operation = "exp", operands = [{%y}]
    array.leave exit = 0, words = []
    // CHECK: array.launch kernel = "[[KERNEL:kernel_[0-9a-f]+]]"
    // CHECK: array.store
    // CHECK: array.launch kernel = "[[KERNEL]]"
    // CHECK: func.func @[[KERNEL]]
    // CHECK-NOT: func.func @kernel
    """
    check("fuse", program(body))


def test_fuse_makes_scalar_code_of_a_tiny_statement():
    body = """
    array.map target = view(%y, [<2>], [<d0>]), operation = "negative", operands = [view(%x, [<2>], [<d0>])]
    array.leave exit = 0, words = []
    // CHECK-NOT: array.launch
    // CHECK: array.store target = view(%y, [], [<0>])
    // CHECK: array.store target = view(%y, [], [<1>])
    // CHECK-NOT: linalg
    """
    check("fuse", program(body))


def copy_loop(label, source, target):
    return f"""
    array.loop label = {label}, trips = <%n - 1>, initial = [] {{
    ^bb0(%i: !array.scalar<int64>):
      %old = array.load source = view({source}) -> (!array.scalar<float64>)
      %new = array.apply operation = "sin", operands = [%old] -> (!array.scalar<float64>)
      array.store target = view({target}), value = %new
      array.jump label = {label}, values = []
    }}"""


def test_place_makes_parallel_only_a_loop_whose_trips_are_independent():
    body = f"""
    {copy_loop(0, "%x, [], [<%i + 1>]", "%y, [], [<%i>]")}
    {copy_loop(1, "%x, [], [<%i>]", "%x, [], [<%i + 1>]")}
    {copy_loop(2, "%x, [], [<%i>]", "%y, [], [<0>]")}
    array.leave exit = 0, words = []
    // CHECK: array.loop label = 0, {{{{.*}}}} attributes {{parallel}}
    // CHECK-NOT: parallel
    """
    check("place", program(body))


def test_buffers_are_released_after_their_last_use_unless_tiny_or_returned():
    body = """
    %tiny = array.alloc shape = [<4>], order = [0] -> (!array.buffer<float64>)
    %brief = alloc
    %result = alloc
    %first = array.load source = view(%brief, [], [<%n - 1>]) -> (!array.scalar<float64>)
    array.store target = view(%tiny, [], [<%n - 1>]), value = %first
    array.leave exit = 0, words = [%result, <%n>, <1>]
    // CHECK: %tiny = array.alloc {{.*}} attributes {stack}
    // CHECK: array.load
    // CHECK-NEXT: array.release buffer = %brief
    // CHECK-NOT: array.release
    """
    check("buffers", program(body))


def test_a_loop_takes_over_the_buffer_that_it_carries():
    body = """
    %start = alloc
    %end = array.loop label = 0, trips = <%n>, initial = [%start] -> (!array.buffer<float64>) {
    ^bb0(%i: !array.scalar<int64>, %old: !array.buffer<float64>):
      %new = alloc
      array.jump label = 0, values = [%new]
    }
    array.leave exit = 0, words = [%end, <%n>, <1>]
    // CHECK: array.retain buffer = %start
    // CHECK-NEXT: array.release buffer = %start
    // CHECK-NEXT: array.loop
    // CHECK: array.release buffer = %old
    // CHECK: array.retain buffer = %new
    // CHECK-NEXT: array.release buffer = %new
    // CHECK-NEXT: array.jump
    """
    check("buffers", program(body))
