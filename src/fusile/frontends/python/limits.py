"""How large a function may be. Past these limits it runs as it is: each part would be as slow to try."""

MOST_NODES = 50_000  # names, constants and operations in the text of one function: some 5,000 statements
MOST_ITEMS = 50_000  # of a tuple or a list, with those of the ones inside it
MOST_UNROLLED = 64  # items of a sequence that cannot go on the heap
FEW_ITEMS = 8  # the most that are unrolled where the heap is an option

# Inlining, unrolling and building code once for each type can each multiply a program. Tracing may visit
# this many nodes, and so many more for each that is written, which keeps its time linear in the text.
FREE_VISITS, VISITS_PER_NODE = 15_000, 8
VISITS_PER_TYPE = 10
# SSA values in a trace that uses the heap, but unrolls what an earlier attempt failed to put there.
MOST_VALUES_UNROLLED = 2000

TOO_LONG = f"it has more than {MOST_NODES:,} names, constants and operations"
TOO_DEEP = "it nests too deeply to compile"
GROWS_TOO_MUCH = "inlining, unrolling and variables of several types make it too large to compile"
WITHOUT_REGIONS = (TOO_LONG, TOO_DEEP, GROWS_TOO_MUCH)  # Python then runs the whole function

TOO_SLIGHT = "it does too little work to gain from compiling"
