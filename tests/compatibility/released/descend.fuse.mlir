builtin.module {
  func.func @main(%steps: !array.scalar<int64> {word = 0 : i64, hint = 3 : i64}, %w: !array.buffer<float64> {word = 1 : i64, slot = 3 : i64, group = 3 : i64}, %w_extent0: !array.scalar<int64> {word = 2 : i64, hint = 100 : i64}, %w_extent1: !array.scalar<int64> {word = 3 : i64, hint = 100 : i64}, %X: !array.buffer<float64> {word = 6 : i64, slot = 4 : i64, group = 4 : i64}, %X_extent0: !array.scalar<int64> {word = 7 : i64, hint = 300 : i64}, %X_extent1: !array.scalar<int64> {word = 8 : i64, hint = 100 : i64}, %y: !array.buffer<float64> {word = 11 : i64, slot = 7 : i64, group = 7 : i64}, %y_extent0: !array.scalar<int64> {word = 12 : i64, hint = 300 : i64}, %y_extent1: !array.scalar<int64> {word = 13 : i64, hint = 100 : i64}) attributes {operators = [[loc("descend.py":7:0), "microkernel panel (float64)"], [loc("descend.py":7:0), "microkernel panel (float64)"]]} {
    %0 = array.strided memory = %w, offset = <0>, shape = [<%w_extent0>, <%w_extent1>], strides = [<%w_extent1>, <1>], same_array = True -> (!array.buffer<float64>)
    %1 = array.strided memory = %X, offset = <0>, shape = [<%X_extent0>, <%w_extent0>], strides = [<%w_extent0>, <1>], same_array = True -> (!array.buffer<float64>)
    %2 = array.strided memory = %y, offset = <0>, shape = [<%X_extent0>, <%w_extent1>], strides = [<%w_extent1>, <1>], same_array = True -> (!array.buffer<float64>)
    %3 = array.apply operation = "equal", operands = [<%X_extent1 - %w_extent0>, <0>] -> (!array.scalar<bool>)
    %4 = array.apply operation = "equal", operands = [<%X_extent0 - %y_extent0>, <0>] -> (!array.scalar<bool>)
    %5 = array.apply operation = "equal", operands = [<%w_extent1 - %y_extent1>, <0>] -> (!array.scalar<bool>)
    %6 = array.apply operation = "greater_equal", operands = [<%steps>, <- 1073741824>] -> (!array.scalar<bool>)
    %7 = array.apply operation = "greater_equal", operands = [<- %steps>, <- 1073741824>] -> (!array.scalar<bool>)
    %8 = array.apply operation = "greater_equal", operands = [<- %w_extent0>, <- 1073741824>] -> (!array.scalar<bool>)
    %9 = array.apply operation = "greater_equal", operands = [<- %w_extent1>, <- 1073741824>] -> (!array.scalar<bool>)
    %10 = array.apply operation = "greater_equal", operands = [<- %X_extent0>, <- 1073741824>] -> (!array.scalar<bool>)
    %11 = array.apply operation = "greater_equal", operands = [<- %X_extent1>, <- 1073741824>] -> (!array.scalar<bool>)
    %12 = array.apply operation = "greater_equal", operands = [<- %y_extent0>, <- 1073741824>] -> (!array.scalar<bool>)
    %13 = array.apply operation = "greater_equal", operands = [<- %y_extent1>, <- 1073741824>] -> (!array.scalar<bool>)
    array.check condition = %3, exit = -1, words = []
    array.check condition = %4, exit = -1, words = []
    array.check condition = %5, exit = -1, words = []
    array.check condition = %6, exit = -1, words = []
    array.check condition = %7, exit = -1, words = []
    array.check condition = %8, exit = -1, words = []
    array.check condition = %9, exit = -1, words = []
    array.check condition = %10, exit = -1, words = []
    array.check condition = %11, exit = -1, words = []
    array.check condition = %12, exit = -1, words = []
    array.check condition = %13, exit = -1, words = []
    %14 = array.loop label = 1, trips = <%steps>, initial = [%0] -> (!array.buffer<float64>) {
    ^bb0(%15: !array.scalar<int64>, %16: !array.buffer<float64>):
      %17 = array.apply operation = "floor_divide", operands = [<%w_extent1 + 7>, <8>] -> (!array.scalar<int64>) attributes {hint0 = 13 : i64}
      %18 = array.alloc shape = [<8 * %17 * %w_extent0 + 8>], order = [0] -> (!array.buffer<float64>)
      %19 = array.strided memory = %16, offset = <0>, shape = [<%w_extent0>, <%w_extent1>], strides = [<%w_extent1>, <1>], same_array = True -> (!array.buffer<float64>)
      array.launch kernel = "kernel_449744046e6e31d6", arguments = [<%w_extent0>, <%w_extent1>, pointer(%19, <0>), pointer(%18, <0>)], writes = [view(%18, [<8 * %17 * %w_extent0 + 8>], [<d0>])], reads = [view(%19, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>])], points = <%w_extent0 * %w_extent1> attributes {lines = ["descend.py:7"]}
      %20 = array.apply operation = "floor_divide", operands = [<%w_extent1 + 7>, <8>] -> (!array.scalar<int64>) attributes {hint0 = 13 : i64}
      %21 = array.apply operation = "floor_divide", operands = [<%w_extent1>, <8>] -> (!array.scalar<int64>) attributes {hint0 = 12 : i64}
      %22 = array.alloc shape = [<%X_extent0>, <%w_extent1>], order = [0, 1] -> (!array.buffer<float64>)
      array.launch kernel = "kernel_f778765d063296a2", arguments = [<%X_extent0>, <%w_extent0>, pointer(%1, <0>), <%w_extent1>, pointer(%19, <0>), pointer(%18, <0>), pointer(%2, <0>), pointer(%22, <0>)], writes = [view(%22, [<%X_extent0>, <%w_extent1>], [<d0>, <d1>])], reads = [view(%1, [<%X_extent0>, <%w_extent1>, <%w_extent0>], [<d0>, <d2>]), table(%18), view(%19, [<%X_extent0>, <%w_extent1>, <%w_extent0>], [<d2>, <d1>]), view(%2, [<%X_extent0>, <%w_extent1>], [<d0>, <d1>])], points = <%X_extent0 * %w_extent0 * %w_extent1 + %X_extent0 * %w_extent1> attributes {lines = ["descend.py:7"]}
      %23 = array.alloc shape = [<8 * %20 * %X_extent0 + 8>], order = [0] -> (!array.buffer<float64>)
      array.launch kernel = "kernel_5a06f1e54d43c513", arguments = [<%21>, <%X_extent0>, pointer(%22, <0>), <%w_extent1>, pointer(%23, <0>), <8 * %X_extent0>], writes = [view(%23, [<%21>, <%X_extent0>, <8>], [<8 * %X_extent0 * d0 + 8 * d1 + d2>])], reads = [view(%22, [<%21>, <%X_extent0>, <8>], [<d1>, <8 * d0 + d2>])], points = <8 * %21 * %X_extent0> attributes {lines = ["descend.py:7"]}
      array.launch kernel = "kernel_2812d241de1e8539", arguments = [<%X_extent0>, <%w_extent1 - 8 * %21>, pointer(%22, <8 * %21>), <%w_extent1>, pointer(%23, <8 * %21 * %X_extent0>)], writes = [view(%23, [<1>, <%X_extent0>, <%w_extent1 - 8 * %21>], [<8 * %21 * %X_extent0 + 8 * d1 + d2>])], reads = [view(%22, [<1>, <%X_extent0>, <%w_extent1 - 8 * %21>], [<d1>, <8 * %21 + d2>])], points = <%X_extent0 * %w_extent1 - 8 * %21 * %X_extent0> attributes {lines = ["descend.py:7"]}
      array.launch kernel = "kernel_3009d6a6ff9c7290", arguments = [<%X_extent0>, <8 * %20 - %w_extent1>, pointer(%23, <8 * %21 * %X_extent0 + %w_extent1 - 8 * %21>)], writes = [view(%23, [<1>, <%X_extent0>, <8 * %20 - %w_extent1>], [<8 * %21 * %X_extent0 + 8 * d1 + %w_extent1 - 8 * %21 + d2>])], reads = [], points = <8 * %20 * %X_extent0 - %X_extent0 * %w_extent1> attributes {lines = ["descend.py:7"]}
      array.launch kernel = "kernel_499af2f7d700a304", arguments = [<%w_extent0>, <%X_extent0>, pointer(%1, <0>), <%w_extent1>, pointer(%22, <0>), pointer(%23, <0>), pointer(%19, <0>)], writes = [view(%19, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>])], reads = [view(%1, [<%w_extent0>, <%w_extent1>, <%X_extent0>], [<d2>, <d0>]), table(%23), view(%22, [<%w_extent0>, <%w_extent1>, <%X_extent0>], [<d2>, <d1>]), view(%19, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>])], points = <%X_extent0 * %w_extent0 * %w_extent1 + %w_extent0 * %w_extent1> attributes {lines = ["descend.py:7"]}
      array.jump label = 1, values = [%19]
    }
    array.leave exit = 0, words = []
  }
  func.func @kernel_f778765d063296a2(%0: index, %1: index, %2: memref<?xf64>, %3: index, %4: memref<?xf64>, %5: memref<?xf64>, %6: memref<?xf64>, %7: memref<?xf64>) attributes {fusile.likely_sizes = array<i64: 256, 256, 0, 256, 0, 0, 0, 0>} {
    %8 = memref.reinterpret_cast %2 to offset: [0], sizes: [%0, %1], strides: [%1, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    %9 = memref.reinterpret_cast %4 to offset: [0], sizes: [%1, %3], strides: [%3, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    %10 = memref.reinterpret_cast %5 to offset: [0], sizes: [], strides: [] : memref<?xf64> to memref<f64, strided<[]>>
    %11 = memref.alloca(%0, %3) : memref<?x?xf64>
    %12 = arith.constant 0.000000e+00 : f64
    linalg.fill ins(%12 : f64) outs(%11 : memref<?x?xf64>)
    linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d2, d1)>, affine_map<(d0, d1, d2) -> ()>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"], library_call = "panel"} ins(%8, %9, %10 : memref<?x?xf64, strided<[?, 1]>>, memref<?x?xf64, strided<[?, 1]>>, memref<f64, strided<[]>>) outs(%11 : memref<?x?xf64>) {
    ^bb0(%13: f64, %14: f64, %15: f64, %16: f64):
      %17 = arith.mulf %13, %14 : f64
      %18 = arith.addf %16, %17 : f64
      linalg.yield %18 : f64
    }
    %19 = memref.reinterpret_cast %6 to offset: [0], sizes: [%0, %3], strides: [%3, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    %20 = memref.reinterpret_cast %7 to offset: [0], sizes: [%0, %3], strides: [%3, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%11, %19 : memref<?x?xf64>, memref<?x?xf64, strided<[?, 1]>>) outs(%20 : memref<?x?xf64, strided<[?, 1]>>) {
    ^bb0(%21: f64, %22: f64, %23: f64):
      %24 = arith.subf %21, %22 : f64
      %25 = math.tanh %24 : f64
      linalg.yield %25 : f64
    }
    func.return
  }
  func.func @kernel_5a06f1e54d43c513(%0: index, %1: index, %2: memref<?xf64>, %3: index, %4: memref<?xf64>, %5: index) attributes {fusile.likely_sizes = array<i64: 6, 256, 0, 0, 0, 0>} {
    %6 = memref.reinterpret_cast %2 to offset: [0], sizes: [%0, %1, 8], strides: [8, %3, 1] : memref<?xf64> to memref<?x?x8xf64, strided<[8, ?, 1]>>
    %7 = memref.reinterpret_cast %4 to offset: [0], sizes: [%0, %1, 8], strides: [%5, 8, 1] : memref<?xf64> to memref<?x?x8xf64, strided<[?, 8, 1]>>
    linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6 : memref<?x?x8xf64, strided<[8, ?, 1]>>) outs(%7 : memref<?x?x8xf64, strided<[?, 8, 1]>>) {
    ^bb0(%8: f64, %9: f64):
      linalg.yield %8 : f64
    }
    func.return
  }
  func.func @kernel_2812d241de1e8539(%0: index, %1: index, %2: memref<?xf64>, %3: index, %4: memref<?xf64>) attributes {fusile.likely_sizes = array<i64: 256, 6, 0, 0, 0>} {
    %5 = memref.reinterpret_cast %2 to offset: [0], sizes: [%0, %1], strides: [%3, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    %6 = memref.reinterpret_cast %4 to offset: [0], sizes: [%0, %1], strides: [8, 1] : memref<?xf64> to memref<?x?xf64, strided<[8, 1]>>
    linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%5 : memref<?x?xf64, strided<[?, 1]>>) outs(%6 : memref<?x?xf64, strided<[8, 1]>>) {
    ^bb0(%7: f64, %8: f64):
      linalg.yield %7 : f64
    }
    func.return
  }
  func.func @kernel_3009d6a6ff9c7290(%0: index, %1: index, %2: memref<?xf64>) attributes {fusile.likely_sizes = array<i64: 256, 6, 0>} {
    %3 = memref.reinterpret_cast %2 to offset: [0], sizes: [%0, %1], strides: [8, 1] : memref<?xf64> to memref<?x?xf64, strided<[8, 1]>>
    linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%3 : memref<?x?xf64, strided<[8, 1]>>) {
    ^bb0(%4: f64):
      %5 = arith.constant 0.000000e+00 : f64
      linalg.yield %5 : f64
    }
    func.return
  }
  func.func @kernel_499af2f7d700a304(%0: index, %1: index, %2: memref<?xf64>, %3: index, %4: memref<?xf64>, %5: memref<?xf64>, %6: memref<?xf64>) attributes {fusile.likely_sizes = array<i64: 256, 256, 0, 256, 0, 0, 0>} {
    %7 = memref.reinterpret_cast %2 to offset: [0], sizes: [%0, %1], strides: [1, %0] : memref<?xf64> to memref<?x?xf64, strided<[1, ?]>>
    %8 = memref.reinterpret_cast %4 to offset: [0], sizes: [%1, %3], strides: [%3, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    %9 = memref.reinterpret_cast %5 to offset: [0], sizes: [], strides: [] : memref<?xf64> to memref<f64, strided<[]>>
    %10 = memref.alloca(%0, %3) : memref<?x?xf64>
    %11 = arith.constant 0.000000e+00 : f64
    linalg.fill ins(%11 : f64) outs(%10 : memref<?x?xf64>)
    linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d2, d1)>, affine_map<(d0, d1, d2) -> ()>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"], library_call = "panel"} ins(%7, %8, %9 : memref<?x?xf64, strided<[1, ?]>>, memref<?x?xf64, strided<[?, 1]>>, memref<f64, strided<[]>>) outs(%10 : memref<?x?xf64>) {
    ^bb0(%12: f64, %13: f64, %14: f64, %15: f64):
      %16 = arith.mulf %12, %13 : f64
      %17 = arith.addf %15, %16 : f64
      linalg.yield %17 : f64
    }
    %18 = memref.reinterpret_cast %6 to offset: [0], sizes: [%0, %3], strides: [%3, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%18, %10 : memref<?x?xf64, strided<[?, 1]>>, memref<?x?xf64>) outs(%18 : memref<?x?xf64, strided<[?, 1]>>) {
    ^bb0(%19: f64, %20: f64, %21: f64):
      %22 = arith.constant 1.000000e-02 : f64
      %23 = arith.mulf %22, %20 : f64
      %24 = arith.subf %19, %23 : f64
      linalg.yield %24 : f64
    }
    func.return
  }
  func.func @kernel_449744046e6e31d6(%0: index, %1: index, %2: memref<?xf64>, %3: memref<?xf64>) attributes {fusile.likely_sizes = array<i64: 256, 256, 0, 0>} {
    %4 = memref.reinterpret_cast %2 to offset: [0], sizes: [%0, %1], strides: [%1, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    %5 = memref.reinterpret_cast %3 to offset: [0], sizes: [], strides: [] : memref<?xf64> to memref<f64, strided<[]>>
    "routine.call"(%4, %5) <{kind = "pack_rhs"}> : (memref<?x?xf64, strided<[?, 1]>>, memref<f64, strided<[]>>) -> ()
    func.return
  }
}