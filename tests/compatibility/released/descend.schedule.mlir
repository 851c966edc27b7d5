builtin.module {
  builtin.module attributes {transform.with_named_sequence} {
    transform.named_sequence @kernel_f778765d063296a2(%kernel: !transform.any_op) {
      %stages = transform.structured.match ops{["linalg.generic"]} in %kernel : (!transform.any_op) -> !transform.any_op
      %stage, %stage_1 = transform.split_handle %stages : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      %tiled, %loop = transform.structured.tile_using_forall %stage_1 tile_sizes [24, 0] {min_points = 76800 : i64} : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      %fused, %loop_1 = transform.structured.fuse_into_containing_op %stage into %loop : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
      %bufferized = transform.bufferization.one_shot_bufferize %kernel : (!transform.any_op) -> !transform.any_op
      transform.structured.vectorize %fused vector_sizes [1, 1, 1] : !transform.any_op
      transform.structured.vectorize %tiled vector_sizes [1, 4] {unroll = 4 : i64} : !transform.any_op
      transform.yield
    }
    transform.named_sequence @kernel_5a06f1e54d43c513(%kernel: !transform.any_op) {
      %stages = transform.structured.match ops{["linalg.generic"]} in %kernel : (!transform.any_op) -> !transform.any_op
      %tiled, %loop = transform.structured.tile_using_forall %stages tile_sizes [1, 0, 0] {min_points = 24000 : i64} : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      transform.structured.vectorize %tiled vector_sizes [1, 1, 4] : !transform.any_op
      transform.yield
    }
    transform.named_sequence @kernel_2812d241de1e8539(%kernel: !transform.any_op) {
      %stages = transform.structured.match ops{["linalg.generic"]} in %kernel : (!transform.any_op) -> !transform.any_op
      %tiled, %loop = transform.structured.tile_using_forall %stages tile_sizes [1, 0] {min_points = 24000 : i64} : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      transform.structured.vectorize %tiled vector_sizes [1, 1] : !transform.any_op
      transform.yield
    }
    transform.named_sequence @kernel_3009d6a6ff9c7290(%kernel: !transform.any_op) {
      %stages = transform.structured.match ops{["linalg.generic"]} in %kernel : (!transform.any_op) -> !transform.any_op
      %tiled, %loop = transform.structured.tile_using_forall %stages tile_sizes [1, 0] {min_points = 48000 : i64} : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      transform.structured.vectorize %tiled vector_sizes [1, 1] : !transform.any_op
      transform.yield
    }
    transform.named_sequence @kernel_499af2f7d700a304(%kernel: !transform.any_op) {
      %stages = transform.structured.match ops{["linalg.generic"]} in %kernel : (!transform.any_op) -> !transform.any_op
      %stage, %stage_1 = transform.split_handle %stages : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      %tiled, %loop = transform.structured.tile_using_forall %stage_1 tile_sizes [24, 0] {min_points = 76800 : i64} : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      %fused, %loop_1 = transform.structured.fuse_into_containing_op %stage into %loop : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
      %bufferized = transform.bufferization.one_shot_bufferize %kernel : (!transform.any_op) -> !transform.any_op
      transform.structured.vectorize %fused vector_sizes [1, 1, 1] : !transform.any_op
      transform.structured.vectorize %tiled vector_sizes [1, 4] {unroll = 2 : i64} : !transform.any_op
      transform.yield
    }
    transform.named_sequence @kernel_449744046e6e31d6(%kernel: !transform.any_op) {
      transform.yield
    }
  }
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
    %11 = arith.constant 0.000000e+00 : f64
    %12 = memref.reinterpret_cast %6 to offset: [0], sizes: [%0, %3], strides: [%3, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    %13 = memref.reinterpret_cast %7 to offset: [0], sizes: [%0, %3], strides: [%3, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    %14 = arith.constant 1 : index
    %15 = arith.maxsi %14, %3 : index
    %16 = arith.muli %3, %1 : index
    %17 = arith.maxsi %15, %16 : index
    %18 = arith.constant 76800 : index
    %19 = arith.ceildivui %18, %17 : index
    %20 = arith.constant 24 : index
    %21 = arith.ceildivui %19, %20 : index
    %22 = arith.constant 24 : index
    %23 = arith.muli %21, %22 : index
    %24 = arith.ceildivui %0, %23 : index
    %25 = arith.minsi %23, %0 : index
    scf.forall (%26) in (%24) {
      %27 = arith.muli %26, %23 : index
      %28 = arith.subi %0, %27 : index
      %29 = arith.minsi %23, %28 : index
      %30 = memref.alloca(%25, %3) : memref<?x?xf64>
      %31 = arith.constant 0 : index
      %32 = memref.subview %30[%31, 0] [%29, %3] [1, 1] : memref<?x?xf64> to memref<?x?xf64, strided<[?, 1], offset: ?>>
      %33 = memref.subview %12[%27, 0] [%29, %3] [1, 1] : memref<?x?xf64, strided<[?, 1]>> to memref<?x?xf64, strided<[?, 1], offset: ?>>
      %34 = memref.subview %13[%27, 0] [%29, %3] [1, 1] : memref<?x?xf64, strided<[?, 1]>> to memref<?x?xf64, strided<[?, 1], offset: ?>>
      %35 = memref.subview %8[%27, 0] [%29, %1] [1, 1] : memref<?x?xf64, strided<[?, 1]>> to memref<?x?xf64, strided<[?, 1], offset: ?>>
      "routine.call"(%35, %10, %32) <{kind = "panel"}> : (memref<?x?xf64, strided<[?, 1], offset: ?>>, memref<f64, strided<[]>>, memref<?x?xf64, strided<[?, 1], offset: ?>>) -> ()
      %36 = arith.constant 0 : index
      %37 = arith.constant 0.000000e+00 : f64
      %38 = arith.constant 4 : index
      %39 = arith.constant 1 : index
      scf.for %40 = %36 to %29 step %39 {
        scf.for %41 = %36 to %3 step %38 {
          %42 = arith.subi %3, %41 : index
          %43 = vector.create_mask %42 : vector<4xi1>
          %44 = vector.transfer_read %32[%40, %41], %37, %43 : memref<?x?xf64, strided<[?, 1], offset: ?>>, vector<4xf64>
          %45 = vector.transfer_read %33[%40, %41], %37, %43 : memref<?x?xf64, strided<[?, 1], offset: ?>>, vector<4xf64>
          %46 = arith.subf %44, %45 : vector<4xf64>
          %47 = math.tanh %46 : vector<4xf64>
          vector.transfer_write %47, %34[%40, %41], %43 : vector<4xf64>, memref<?x?xf64, strided<[?, 1], offset: ?>>
        } {fusile.lanes = 4 : i64, fusile.unroll = 4 : i64}
      }
    }
    func.return
  }
  func.func @kernel_5a06f1e54d43c513(%0: index, %1: index, %2: memref<?xf64>, %3: index, %4: memref<?xf64>, %5: index) attributes {fusile.likely_sizes = array<i64: 6, 256, 0, 0, 0, 0>} {
    %6 = memref.reinterpret_cast %2 to offset: [0], sizes: [%0, %1, 8], strides: [8, %3, 1] : memref<?xf64> to memref<?x?x8xf64, strided<[8, ?, 1]>>
    %7 = memref.reinterpret_cast %4 to offset: [0], sizes: [%0, %1, 8], strides: [%5, 8, 1] : memref<?xf64> to memref<?x?x8xf64, strided<[?, 8, 1]>>
    %8 = arith.constant 1 : index
    %9 = arith.constant 8 : index
    %10 = arith.muli %1, %9 : index
    %11 = arith.maxsi %8, %10 : index
    %12 = arith.constant 24000 : index
    %13 = arith.ceildivui %12, %11 : index
    %14 = arith.ceildivui %0, %13 : index
    scf.forall (%15) in (%14) {
      %16 = arith.muli %15, %13 : index
      %17 = arith.subi %0, %16 : index
      %18 = arith.minsi %13, %17 : index
      %19 = memref.subview %6[%16, 0, 0] [%18, %1, 8] [1, 1, 1] : memref<?x?x8xf64, strided<[8, ?, 1]>> to memref<?x?x8xf64, strided<[8, ?, 1], offset: ?>>
      %20 = memref.subview %7[%16, 0, 0] [%18, %1, 8] [1, 1, 1] : memref<?x?x8xf64, strided<[?, 8, 1]>> to memref<?x?x8xf64, strided<[?, 8, 1], offset: ?>>
      %21 = arith.constant 8 : index
      %22 = arith.constant 0 : index
      %23 = arith.constant 0.000000e+00 : f64
      %24 = arith.constant 4 : index
      %25 = arith.constant 1 : index
      %26 = arith.constant 1 : index
      scf.for %27 = %22 to %18 step %26 {
        scf.for %28 = %22 to %1 step %25 {
          scf.for %29 = %22 to %21 step %24 {
            %30 = arith.subi %21, %29 : index
            %31 = vector.create_mask %30 : vector<4xi1>
            %32 = vector.transfer_read %19[%27, %28, %29], %23, %31 : memref<?x?x8xf64, strided<[8, ?, 1], offset: ?>>, vector<4xf64>
            vector.transfer_write %32, %20[%27, %28, %29], %31 : vector<4xf64>, memref<?x?x8xf64, strided<[?, 8, 1], offset: ?>>
          } {fusile.lanes = 4 : i64, fusile.unroll = 1 : i64}
        }
      }
    }
    func.return
  }
  func.func @kernel_2812d241de1e8539(%0: index, %1: index, %2: memref<?xf64>, %3: index, %4: memref<?xf64>) attributes {fusile.likely_sizes = array<i64: 256, 6, 0, 0, 0>} {
    %5 = memref.reinterpret_cast %2 to offset: [0], sizes: [%0, %1], strides: [%3, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    %6 = memref.reinterpret_cast %4 to offset: [0], sizes: [%0, %1], strides: [8, 1] : memref<?xf64> to memref<?x?xf64, strided<[8, 1]>>
    %7 = arith.constant 1 : index
    %8 = arith.maxsi %7, %1 : index
    %9 = arith.constant 24000 : index
    %10 = arith.ceildivui %9, %8 : index
    %11 = arith.ceildivui %0, %10 : index
    scf.forall (%12) in (%11) {
      %13 = arith.muli %12, %10 : index
      %14 = arith.subi %0, %13 : index
      %15 = arith.minsi %10, %14 : index
      %16 = memref.subview %5[%13, 0] [%15, %1] [1, 1] : memref<?x?xf64, strided<[?, 1]>> to memref<?x?xf64, strided<[?, 1], offset: ?>>
      %17 = memref.subview %6[%13, 0] [%15, %1] [1, 1] : memref<?x?xf64, strided<[8, 1]>> to memref<?x?xf64, strided<[8, 1], offset: ?>>
      %18 = arith.constant 0 : index
      %19 = arith.constant 1 : index
      %20 = arith.constant 1 : index
      scf.for %21 = %18 to %15 step %20 {
        scf.for %22 = %18 to %1 step %19 {
          %23 = memref.load %16[%21, %22] : memref<?x?xf64, strided<[?, 1], offset: ?>>
          memref.store %23, %17[%21, %22] : memref<?x?xf64, strided<[8, 1], offset: ?>>
        }
      }
    }
    func.return
  }
  func.func @kernel_3009d6a6ff9c7290(%0: index, %1: index, %2: memref<?xf64>) attributes {fusile.likely_sizes = array<i64: 256, 6, 0>} {
    %3 = memref.reinterpret_cast %2 to offset: [0], sizes: [%0, %1], strides: [8, 1] : memref<?xf64> to memref<?x?xf64, strided<[8, 1]>>
    %4 = arith.constant 1 : index
    %5 = arith.maxsi %4, %1 : index
    %6 = arith.constant 48000 : index
    %7 = arith.ceildivui %6, %5 : index
    %8 = arith.ceildivui %0, %7 : index
    scf.forall (%9) in (%8) {
      %10 = arith.muli %9, %7 : index
      %11 = arith.subi %0, %10 : index
      %12 = arith.minsi %7, %11 : index
      %13 = memref.subview %3[%10, 0] [%12, %1] [1, 1] : memref<?x?xf64, strided<[8, 1]>> to memref<?x?xf64, strided<[8, 1], offset: ?>>
      %14 = arith.constant 0 : index
      %15 = arith.constant 0.000000e+00 : f64
      %16 = arith.constant 1 : index
      %17 = arith.constant 1 : index
      scf.for %18 = %14 to %12 step %17 {
        scf.for %19 = %14 to %1 step %16 {
          memref.store %15, %13[%18, %19] : memref<?x?xf64, strided<[8, 1], offset: ?>>
        }
      }
    }
    func.return
  }
  func.func @kernel_499af2f7d700a304(%0: index, %1: index, %2: memref<?xf64>, %3: index, %4: memref<?xf64>, %5: memref<?xf64>, %6: memref<?xf64>) attributes {fusile.likely_sizes = array<i64: 256, 256, 0, 256, 0, 0, 0>} {
    %7 = memref.reinterpret_cast %2 to offset: [0], sizes: [%0, %1], strides: [1, %0] : memref<?xf64> to memref<?x?xf64, strided<[1, ?]>>
    %8 = memref.reinterpret_cast %4 to offset: [0], sizes: [%1, %3], strides: [%3, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    %9 = memref.reinterpret_cast %5 to offset: [0], sizes: [], strides: [] : memref<?xf64> to memref<f64, strided<[]>>
    %10 = arith.constant 0.000000e+00 : f64
    %11 = memref.reinterpret_cast %6 to offset: [0], sizes: [%0, %3], strides: [%3, 1] : memref<?xf64> to memref<?x?xf64, strided<[?, 1]>>
    %12 = arith.constant 1 : index
    %13 = arith.maxsi %12, %3 : index
    %14 = arith.muli %3, %1 : index
    %15 = arith.maxsi %13, %14 : index
    %16 = arith.constant 76800 : index
    %17 = arith.ceildivui %16, %15 : index
    %18 = arith.constant 24 : index
    %19 = arith.ceildivui %17, %18 : index
    %20 = arith.constant 24 : index
    %21 = arith.muli %19, %20 : index
    %22 = arith.ceildivui %0, %21 : index
    %23 = arith.minsi %21, %0 : index
    scf.forall (%24) in (%22) {
      %25 = arith.muli %24, %21 : index
      %26 = arith.subi %0, %25 : index
      %27 = arith.minsi %21, %26 : index
      %28 = memref.subview %11[%25, 0] [%27, %3] [1, 1] : memref<?x?xf64, strided<[?, 1]>> to memref<?x?xf64, strided<[?, 1], offset: ?>>
      %29 = memref.alloca(%23, %3) : memref<?x?xf64>
      %30 = arith.constant 0 : index
      %31 = memref.subview %29[%30, 0] [%27, %3] [1, 1] : memref<?x?xf64> to memref<?x?xf64, strided<[?, 1], offset: ?>>
      %32 = memref.subview %7[%25, 0] [%27, %1] [1, 1] : memref<?x?xf64, strided<[1, ?]>> to memref<?x?xf64, strided<[1, ?], offset: ?>>
      "routine.call"(%32, %9, %31) <{kind = "panel"}> : (memref<?x?xf64, strided<[1, ?], offset: ?>>, memref<f64, strided<[]>>, memref<?x?xf64, strided<[?, 1], offset: ?>>) -> ()
      %33 = arith.constant 0 : index
      %34 = arith.constant 1.000000e-02 : f64
      %35 = arith.constant 0.000000e+00 : f64
      %36 = arith.constant 4 : index
      %37 = arith.constant 1 : index
      scf.for %38 = %33 to %27 step %37 {
        scf.for %39 = %33 to %3 step %36 {
          %40 = arith.subi %3, %39 : index
          %41 = vector.create_mask %40 : vector<4xi1>
          %42 = vector.transfer_read %31[%38, %39], %35, %41 : memref<?x?xf64, strided<[?, 1], offset: ?>>, vector<4xf64>
          %43 = vector.broadcast %34 : f64 to vector<4xf64>
          %44 = arith.mulf %43, %42 : vector<4xf64>
          %45 = vector.transfer_read %28[%38, %39], %35, %41 : memref<?x?xf64, strided<[?, 1], offset: ?>>, vector<4xf64>
          %46 = arith.subf %45, %44 : vector<4xf64>
          vector.transfer_write %46, %28[%38, %39], %41 : vector<4xf64>, memref<?x?xf64, strided<[?, 1], offset: ?>>
        } {fusile.lanes = 4 : i64, fusile.unroll = 2 : i64}
      }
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