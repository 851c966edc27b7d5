builtin.module {
  func.func @main(%steps: !array.scalar<int64> {word = 0 : i64, hint = 3 : i64}, %w: !array.buffer<float64> {word = 1 : i64, slot = 3 : i64, group = 3 : i64}, %w_extent0: !array.scalar<int64> {word = 2 : i64, hint = 100 : i64}, %w_extent1: !array.scalar<int64> {word = 3 : i64, hint = 100 : i64}, %X: !array.buffer<float64> {word = 6 : i64, slot = 4 : i64, group = 4 : i64}, %X_extent0: !array.scalar<int64> {word = 7 : i64, hint = 300 : i64}, %X_extent1: !array.scalar<int64> {word = 8 : i64, hint = 100 : i64}, %y: !array.buffer<float64> {word = 11 : i64, slot = 7 : i64, group = 7 : i64}, %y_extent0: !array.scalar<int64> {word = 12 : i64, hint = 300 : i64}, %y_extent1: !array.scalar<int64> {word = 13 : i64, hint = 100 : i64}) {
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
      %17 = array.strided memory = %16, offset = <0>, shape = [<%w_extent0>, <%w_extent1>], strides = [<%w_extent1>, <1>], same_array = True -> (!array.buffer<float64>)
      %18 = array.alloc shape = [<%X_extent0>, <%w_extent1>], order = [0, 1] -> (!array.buffer<float64>)
      array.matmul target = view(%18, [<%X_extent0>, <%w_extent1>], [<d0>, <d1>]), left = view(%1, [<%X_extent0>, <%w_extent0>], [<d0>, <d1>]), right = view(%17, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>])
      %19 = array.alloc shape = [<%X_extent0>, <%w_extent1>], order = [0, 1] -> (!array.buffer<float64>)
      array.map target = view(%19, [<%X_extent0>, <%w_extent1>], [<d0>, <d1>]), operation = "subtract", operands = [view(%18, [<%X_extent0>, <%w_extent1>], [<d0>, <d1>]), view(%2, [<%X_extent0>, <%w_extent1>], [<d0>, <d1>])]
      %20 = array.alloc shape = [<%X_extent0>, <%w_extent1>], order = [0, 1] -> (!array.buffer<float64>)
      array.map target = view(%20, [<%X_extent0>, <%w_extent1>], [<d0>, <d1>]), operation = "tanh", operands = [view(%19, [<%X_extent0>, <%w_extent1>], [<d0>, <d1>])]
      %21 = array.alloc shape = [<%w_extent0>, <%w_extent1>], order = [0, 1] -> (!array.buffer<float64>)
      array.matmul target = view(%21, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>]), left = view(%1, [<%w_extent0>, <%X_extent0>], [<d1>, <d0>]), right = view(%20, [<%X_extent0>, <%w_extent1>], [<d0>, <d1>])
      %22 = array.alloc shape = [<%w_extent0>, <%w_extent1>], order = [0, 1] -> (!array.buffer<float64>)
      array.map target = view(%22, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>]), operation = "multiply", operands = [float64("0.01"), view(%21, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>])]
      %23 = array.alloc shape = [<%w_extent0>, <%w_extent1>], order = [0, 1] -> (!array.buffer<float64>)
      array.map target = view(%23, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>]), operation = "subtract", operands = [view(%17, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>]), view(%22, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>])]
      array.map target = view(%17, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>]), operation = "convert", operands = [view(%23, [<%w_extent0>, <%w_extent1>], [<d0>, <d1>])]
      array.jump label = 1, values = [%17]
    }
    %24 = array.strided memory = %14, offset = <0>, shape = [<%w_extent0>, <%w_extent1>], strides = [<%w_extent1>, <1>], same_array = True -> (!array.buffer<float64>)
    array.leave exit = 0, words = []
  }
}