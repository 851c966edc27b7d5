builtin.module {
  func.func @main(%inputs: !host.object) attributes {sparsity_threshold = 2.500000e-01 : f64} {
    %0 = array.alloc shape = [<2>], order = [0] -> (!array.buffer<int64>)
    array.store target = view(%0, [], [<0>]), value = <1>
    array.store target = view(%0, [], [<1>]), value = <2>
    %1 = array.alloc shape = [<2>], order = [0] -> (!array.buffer<int64>)
    array.call targets = [view(%1, [<2>, <1>], [<d0>])], routine = "daphne.strings.constants", operands = [], options = "{'texts': ('x', 'y')}"
    %2 = host.call routine = "frames.tables.from_columns", operands = [view(%0, [<2>, <1>], [<d0>]), view(%1, [<2>, <1>], [<d0>])], options = "{'types': ('si64', 'str'), 'labels': ('a', 's')}" -> (!host.object)
    %3 = frame.open source = %2 -> (!frame.frame<"a": si64, "s": str>)
    frame.register name = "f", source = %3
    %4 = frame.view name = "f" -> (!frame.frame<"a": si64, "s": str>)
    %5 = frame.sql text = "SELECT *, rank() OVER (ORDER BY a) AS r FROM (SELECT f.a, count(*) AS n FROM f, f g WHERE f.a IN (SELECT h.a FROM f h WHERE h.s <> f.s OR 1) GROUP BY 1) LIMIT 1", names = ["f"], views = [%4] -> (!frame.frame<"a": si64, "n": si64, "r": si64>)
    host.call routine = "frames.printing.show", operands = [%5, bool("False")], options = "{}"
    %6 = frame.sql text = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT n FROM r", names = [], views = [] -> (!frame.frame<"n": si64>)
    host.call routine = "frames.printing.show", operands = [%6, bool("False")], options = "{}"
    %7 = frame.view name = "f" -> (!frame.frame<"a": si64, "s": str>)
    %8 = frame.sql text = "SELECT f.a * 2 FROM f WHERE f.a > 1", names = ["f"], views = [%7] -> (!frame.frame<"f.a*2": si64>)
    host.call routine = "frames.printing.show", operands = [%8, bool("False")], options = "{}"
    host.return values = []
  }
}
