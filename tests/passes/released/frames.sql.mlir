builtin.module {
  func.func @main(%inputs: !host.object) attributes {sparsity_threshold = 2.500000e-01 : f64} {
    %0 = array.alloc shape = [<2>], order = [0] -> (!array.buffer<int64>)
    array.store target = view(%0, [], [<0>]), value = <1>
    array.store target = view(%0, [], [<1>]), value = <2>
    %1 = array.alloc shape = [<2>], order = [0] -> (!array.buffer<int64>)
    array.call targets = [view(%1, [<2>, <1>], [<d0>])], routine = "daphne.strings.constants", operands = [], options = "{'texts': ('x', 'y')}"
    %2 = host.call routine = "frames.tables.from_columns", operands = [view(%0, [<2>, <1>], [<d0>]), view(%1, [<2>, <1>], [<d0>])], options = "{'types': ('si64', 'str'), 'labels': ('a', 's')}" -> (!host.object)
    %3 = frame.open source = %2 -> (!frame.frame<"a": si64, "s": str>)
    %4 = frame.project source = %3, columns = [named("f.a", column("a", "si64")), named("f.s", column("s", "str"))] -> (!frame.frame<"f.a": si64, "f.s": str>)
    %5 = frame.project source = %3, columns = [named("g.a", column("a", "si64")), named("g.s", column("s", "str"))] -> (!frame.frame<"g.a": si64, "g.s": str>)
    %6 = frame.join kind = "inner", left = %4, right = %5, condition = None -> (!frame.frame<"f.a": si64, "f.s": str, "g.a": si64, "g.s": str>)
    %7 = frame.project source = %3, columns = [named("h.a", column("a", "si64")), named("h.s", column("s", "str"))] -> (!frame.frame<"h.a": si64, "h.s": str>)
    %8 = frame.filter source = %7, condition = fn("or", [fn("<>", [column("h.s", "str"), outer("f.s", "str", 1)], "bool"), fn("cast", [const("si64", "1")], "bool")], "bool") -> (!frame.frame<"h.a": si64, "h.s": str>) attributes {correlated}
    %9 = frame.project source = %8, columns = [named("h.a", column("h.a", "si64"))] -> (!frame.frame<"h.a": si64>) attributes {correlated}
    %10 = frame.filter source = %6, condition = subquery("= ANY", %9, column("f.a", "si64"), "bool") -> (!frame.frame<"f.a": si64, "f.s": str, "g.a": si64, "g.s": str>)
    %11 = frame.group source = %10, keys = [named("f.a", column("f.a", "si64"))], aggregates = [named("count", aggregate("count", [], "si64", False, None, []))] -> (!frame.frame<"f.a": si64, "count": si64>)
    %12 = frame.project source = %11, columns = [named("f.a", column("f.a", "si64")), named("n", column("count", "si64"))] -> (!frame.frame<"f.a": si64, "n": si64>)
    %13 = frame.project source = %12, columns = [named("a", column("f.a", "si64")), named("n", column("n", "si64"))] -> (!frame.frame<"a": si64, "n": si64>)
    %14 = frame.project source = %13, columns = [named("a", column("a", "si64")), named("n", column("n", "si64")), named("rank", window(aggregate("rank", [], "si64", False, None, []), [], [key(column("a", "si64"), True, False)], ""))] -> (!frame.frame<"a": si64, "n": si64, "rank": si64>)
    %15 = frame.project source = %14, columns = [named("a", column("a", "si64")), named("n", column("n", "si64")), named("r", column("rank", "si64"))] -> (!frame.frame<"a": si64, "n": si64, "r": si64>)
    %16 = frame.limit source = %15, rows = 1, offset = 0 -> (!frame.frame<"a": si64, "n": si64, "r": si64>)
    host.call routine = "frames.printing.show", operands = [%16, bool("False")], options = "{}"
    %17 = frame.unit  -> (!frame.frame<>)
    %18 = frame.project source = %17, columns = [named("1", const("si64", "1"))] -> (!frame.frame<"1": si64>)
    %19 = frame.found name = "r 0", columns = [column("1", "si64")] -> (!frame.frame<"1": si64>) attributes {correlated}
    %20 = frame.project source = %19, columns = [named("r.n", column("1", "si64"))] -> (!frame.frame<"r.n": si64>) attributes {correlated}
    %21 = frame.filter source = %20, condition = fn("<", [column("r.n", "si64"), const("si64", "3")], "bool") -> (!frame.frame<"r.n": si64>) attributes {correlated}
    %22 = frame.project source = %21, columns = [named("1", fn("+", [column("r.n", "si64"), const("si64", "1")], "si64"))] -> (!frame.frame<"1": si64>) attributes {correlated}
    %23 = frame.recurse name = "r 0", kind = "UNION ALL", base = %18, step = %22 -> (!frame.frame<"1": si64>)
    %24 = frame.project source = %23, columns = [named("r.n", column("1", "si64"))] -> (!frame.frame<"r.n": si64>)
    %25 = frame.project source = %24, columns = [named("n", column("r.n", "si64"))] -> (!frame.frame<"n": si64>)
    host.call routine = "frames.printing.show", operands = [%25, bool("False")], options = "{}"
    %26 = frame.project source = %3, columns = [named("f.a", column("a", "si64")), named("f.s", column("s", "str"))] -> (!frame.frame<"f.a": si64, "f.s": str>)
    %27 = frame.filter source = %26, condition = fn(">", [column("f.a", "si64"), const("si64", "1")], "bool") -> (!frame.frame<"f.a": si64, "f.s": str>)
    %28 = frame.project source = %27, columns = [named("f.a*2", fn("*", [column("f.a", "si64"), const("si64", "2")], "si64"))] -> (!frame.frame<"f.a*2": si64>)
    host.call routine = "frames.printing.show", operands = [%28, bool("False")], options = "{}"
    host.return values = []
  }
}
