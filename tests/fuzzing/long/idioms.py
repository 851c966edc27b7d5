"""What long programs are made of. Each program takes a few themes, and only their idioms.

    $kind    an expression; `$$kind` may also use the names that this idiom binds
    @kind    a variable, the same each time; `@kind2` may be another
    &kind    a variable that may be assigned
    !kind    one that is assigned here, and may be new
    ~kind    a new name, for this idiom and its blocks
    BLOCK    statements; in a LOOP they may break, and FEW are one or two simple ones

Every operation is exact to the bit, and no value grows by more than a constant factor at a time.
"""

from typing import NamedTuple


class Theme(NamedTuple):
    statements: list[str]
    expressions: dict[str, list[str]]


NAMES = {
    "int": "count total best steps score level acc seen_at low high",
    "small": "i j k m p q",
    "offset": "di dj shift lag",
    "flag": "is_inside is_done is_same",
    "float": "x y rate mean weight gain drift cost",
    "ints": "items stack values path order",
    "floats": "samples prices errors",
    "rows": "rows graph buckets",
    "table": "table memo parent",
    "tally": "tally votes",
    "groups": "groups edges",
    "labels": "labels index",
    "cells": "cells board",
    "set": "seen open_set",
    "queue": "queue window",
    "heap": "heap agenda",
    "pair": "pair spot",
    "stop": "here goal nearest before",
    "stops": "route sites",
    "parents": "came_from",
    "reading": "latest fill",
    "readings": "readings column",
    "text": "text line",
    "word": "word tag",
    "body": "body other leader",
    "bodies": "bodies flock",
    "link": "head chain",
    "vector": "u v w signal",
    "frames": "frames history",
    "lane": "row best_row front back",
    "lanes": "chosen layers",
    "counts": "hist bins",
    "grid": "grid field",
    "rng": "rng",
    "dice": "dice",
    "state": "state hashed seed",
    "maybe": "found last",
}

# How arguments and globals start, in terms of the size `n`. Some are other names for what exists already.
STARTS = {
    "int": ["«0¦1¦7¦-3¦n»"],
    "small": ["«2¦3¦5»"],
    "offset": ["«-2¦0¦3»"],
    "flag": ["«True¦False»"],
    "float": ["«0.0¦0.5¦-1.25¦0.1¦3.0»"],
    "ints": [
        "[(«3¦7» * k + 2) % «11¦17» for k in range(n)]",
        "list(range(n))",
        "@ints",
        "@body.trail",
        "@rows[1]",
    ],
    "floats": ["[(k * 5 % 13) / «4¦10» for k in range(n)]", "@floats"],
    "rows": ["[[(k + 1) % n, k * 3 % n] for k in range(n)]", "[[1, 2]] * n", "[@ints, [4, 5], @ints2] * n"],
    "table": ["{k: k * k % 7 for k in range(«n¦n¦5»)}", "{}", "@table"],
    "tally": ["Counter(«¦[1, 1, 2]»)", "defaultdict(int)"],
    "groups": ["defaultdict(list«¦, {1: @ints}»)"],
    "labels": ["{'a': 1, 'to': 2}", "{}"],
    "cells": ["{(k, 0): k / 2 for k in range(«3¦n»)}"],
    "set": ["set(«¦range(0, n, 3)»)", "@set"],
    "queue": ["deque(range(5)«¦, maxlen=6»)"],
    "heap": ["[(k / 2, k) for k in range(«4¦n»)]"],
    "pair": ["«¦Point»(2, 5)"],
    "stop": ["«¦Point»(n % 5, 1)", "@stops[«0¦2»]", "@stop"],
    "stops": [
        "[«¦¦Point»(k % 4, k % 3) for k in range(«n¦n¦4¦7 * n»)]",
        "[@stop, @stop2] * n",
        "@stops«¦[::-1]»",
    ],
    "parents": ["{}", "{@stop: @stop}"],
    "reading": ["«0.5¦math.nan¦np.nan¦float('nan')»", "@readings[1]"],
    "readings": [
        "[«math.nan¦np.nan¦float('nan')¦np.float64('nan')¦2.5» if k % 4 == 1 else k / 2 "
        "for k in range(«n¦7 * n»)]",
        "[@reading, 1.5] * n",
    ],
    "text": ["'to be or not to be ' * «1¦3»", "'a,b,,cé,1,22'"],
    "word": ["'«a¦to¦Zeta»'"],
    "body": [
        "Body(0.5, 1, [1, 2, 3])",
        "Heavy(2.0, 0, [5] * n)",
        "Body(1.5, 2, @ints)",
        "@body",
        "@bodies[2]",
    ],
    "bodies": [
        "[«Body¦Body¦(Heavy if k % 3 else Body)»(k / 4, k % 3, [k, 1]) for k in range(n)]",
        "[@body, @body2] * n",
    ],
    "link": ["Link(1, Link(2, Link(3, None)))", "None", "@link"],
    "vector": [
        "np.arange(n) «* 0.25¦% 5 - 1.5¦/ 7»",
        "np.linspace(-1, 2, n)",
        "@vector«¦[::-1]»",
        "@grid[«1¦:, 2»]",
    ],
    "frames": ["[np.ones(n), np.zeros(n)]", "[@vector]"],
    "lane": ["np.ones((2, n))[1]", "@grid[«0¦1»]", "@lanes[0]", "@lane"],
    "lanes": ["list(np.eye(n)[:2])", "list(@grid[:3])", "[@grid[0]] * 2"],
    "counts": ["np.arange(n«¦¦, dtype=np.int32») % 7", "np.zeros(n, np.int64)", "@counts"],
    "grid": ["np.arange(n * n).reshape(n, n) % 9 / 4", "np.ones((n, n)«¦, order='F'»)", "@grid«¦.T»"],
    "rng": ["np.random.default_rng(n)", "np.random.Generator(np.random.«MT19937¦Philox»(n))", "@rng"],
    "dice": ["random.Random(n)"],
    "state": ["«1¦12345¦2**40 + 1»"],
    "maybe": ["None"],
}

# And how local variables do.
LOCALS = {
    "int": ["«0¦0¦1¦-1»"],
    "float": ["«0.0¦0.0¦1.0¦0»"],
    "ints": ["[«0¦1»] * n", "list(range(n))", "[«¦1, 2, 3»]"],
    "floats": ["[0.0] * n", "[1.5]"],
    "rows": ["[[0«¦, 1»] for _ in range(n)]"],
    "table": ["{«¦0: 1»}"],
    "tally": ["Counter()", "defaultdict(int)"],
    "groups": ["defaultdict(list)"],
    "labels": ["{}"],
    "cells": ["{}"],
    "set": ["set()", "{0, 1}"],
    "queue": ["deque([0«¦, 1»])"],
    "heap": ["[«¦(0.0, 0)»]"],
    "pair": ["«¦Point»(0, 1)"],
    "stop": ["«¦Point»(n % 3, n)"],
    "stops": ["[(k % 3, n) for k in range(n)]", "[(n, 1), (n, 1), (0, n)]"],
    "parents": ["{}"],
    "reading": ["«0.0¦math.nan¦np.nan»"],
    "readings": ["[«0.0¦math.nan¦np.nan»] * n"],
    "text": ["''"],
    "body": ["«Body¦Heavy»(0.0, 0, [«¦1»])"],
    "bodies": ["[Body(k * 0.5, 0, [k]) for k in range(n)]"],
    "link": ["None"],
    "vector": ["np.«zeros¦ones»(n)", "np.arange(n) * 0.5"],
    "frames": ["[np.ones(n)]"],
    "lane": ["np.arange(n + 1.0)[1:]"],
    "lanes": ["list(np.ones((2, n)))"],
    "counts": ["np.zeros(n, dtype=np.int64)"],
    "grid": ["np.zeros((n, n))"],
    "rng": ["np.random.default_rng(«7¦n»)"],
    "dice": ["random.Random(3)"],
    "state": ["«1¦88172645463325252»"],
    "maybe": ["None"],
}

PLAIN = Theme(
    [
        "!int = $int",
        "&int «+¦+¦-¦^»= $int",
        "!float = $float",
        "&float «+¦-»= $float",
        "&int, &int2 = &int2, $int",
        "events.append(«$int¦$float¦($small, $int)¦$bool»)",
        "if $bool:\n BLOCK",
        "if $bool:\n BLOCK\nelse:\n BLOCK",
        "if $bool:\n FEW\nelif $bool:\n FEW\nelse:\n FEW",
        "for ~small in range(«n¦n¦1, n¦$small % 4¦n - 1, -1, -1¦0, n, 2»):\n LOOP",
        "for ~small in range(«n¦3»):\n LOOP\n if $$bool:\n  break\nelse:\n FEW",
        "~small = 0\nwhile ~small < «n - 1¦5»«¦ and $$bool»:\n ~small += 1\n LOOP",
        "~small = 0\nwhile True:\n ~small += 1\n if ~small > 4 or $$bool:\n  break\n LOOP",
        "if $bool:\n &maybe = «$int¦$int¦$float¦None»",
        "if (~int := $int) > 2:\n BLOCK",
        "for ~int in («@int, @small¦1, -2, $int»):\n LOOP",
    ],
    {
        "small": ["@small", "@small", "«0¦1¦2¦3»", "$int % «n¦5»", "(@small + 1) % n"],
        "int": [
            *["@int", "@small"] * 3,
            "«1¦2¦10¦-4¦n»",
            "($int «+¦-» $int)",
            "($int * «2¦3¦@small»)",
            "($int «//¦%¦>>¦&» «2¦3¦7»)",
            "«min¦max»($int, $int)",
            "«abs($int)¦($int or $int)¦int($bool)»",
            "($int if $bool else $int)",
            "«int¦round¦math.floor»(@float % 50)",
        ],
        "float": [
            *["@float"] * 4,
            "«0.5¦0.1¦2.0¦-1.5»",
            "($float «+¦-» $float)",
            "(«0.5¦0.9¦-0.25» * $float)",
            "($float * $float % 7.0)",
            "($int / «2¦3¦n»)",
            "math.sqrt(abs($float))",
            "«min¦max»($float, $float)",
        ],
        "bool": [
            *["$int % «2¦3¦5» «==¦!=» «0¦1»", "@small % «2¦3¦4» == 1"] * 2,
            "$int «<¦>¦<=¦!=» $int",
            "$float «<¦>» $float",
            "($bool «and¦or» $bool)",
            "not $bool",
            "0 < $int < n",
            "@maybe is «¦not »None",
        ],
    },
)

THEMES = {
    # What a branch proves of a value must not be believed where the same value is used outside it.
    "signs": Theme(
        [
            *["for ~offset in range(«-3, 4¦-2, 3¦3, -4, -1¦-1, 2»):\n LOOP"] * 3,
            *["!offset = $offset", "!flag = $bool", "if $bool:\n BLOCK"] * 2,
            "for ~offset in range(-3, 3):\n for ~offset2 in range(-2, 4):\n  LOOP",
            "~int = np.«minimum¦maximum¦mod»(@offset, @offset2 or 1)\n"
            "if @offset «>¦>=» 0 and @offset2 > 0:\n"
            " &int += «min(@offset, @offset2 or 1)¦@offset % (@offset2 or 1)»\n"
            "&float += @vector[~int]",
            "~flag = @offset == «0¦1»\nif @offset «>¦<»= «0¦1»:\n &int += @offset == «0¦1»\n"
            "if not ~flag:\n BLOCK",
            "&float += @vector[$offset]",
            "&int += len(@vector[$offset:$offset])",
        ],
        {
            "offset": [
                *["@offset"] * 4,
                "«min¦max¦np.minimum¦np.maximum»(@offset, $offset)",
                "«-@offset¦abs(@offset)¦@small % 7 - 3»",
                "(«@offset¦np.int64(@offset)» «//¦%¦>>¦&» «2¦3»)",
                "($offset if $bool else $offset)",
            ],
            "int": ["int($offset)"],
            "bool": [
                *["@offset «<¦<=¦==¦!=¦>¦>=» «0¦0¦1¦-1¦$offset»"] * 3,
                "«¦not »@flag",
                "(@offset, $offset) «<¦>=» («0, 0¦1, 1¦$offset, $offset»)",
                "«0¦-1» <= $offset < «2¦n»",
            ],
        },
    ),
    "lists": Theme(
        [
            "@ints.append($int)",
            "@ints[$small] «=¦+=» $int",
            "@floats«.append($float)¦[$small] = $float¦[-1] += $float»",
            "if «@ints¦len(@ints) > 3»:\n &int += @ints.pop(«¦0»)",
            "@ints[0], @ints[-1] = @ints[-1], @ints[0]",
            "@ints«.sort()¦.sort(reverse=True)¦.sort(key=lambda e: e % 3)¦.reverse()¦.insert($small, $int)»",
            "@ints«.extend(@ints2[:2])¦[1:3] = [$int]¦[:] = $ints»",
            "&ints += [$int]",
            "!ints = $ints",
            "!ints = «@ints¦@ints if $bool else @ints2¦@rows[$small]»",
            "@rows[$small]«.append($int)¦[0] = $int¦ = @ints»",
            "@rows.append(«@ints¦@ints[:2]¦[$int]»)",
            "for ~int in «@ints¦@ints[:4]¦reversed(@ints)¦@rows[$small]¦sorted(@ints)»:\n LOOP",
            "for ~small, ~int in enumerate(@ints[:n]):\n LOOP",
            "for ~int, ~float in zip(@ints, @floats):\n LOOP",
            "for ~ints in @rows[:3]:\n LOOP",
            "!pair = «¦Point»($int, $int)",
            "!int, !int2 = «@pair¦divmod($int, 7)»",
            "!int, *!ints = @ints2",
            "if len(@ints) > 5:\n «del @ints[$small % 5]¦del @ints[-2:]¦@ints.remove(@ints[2])»",
            "@ints[$small] = @ints2[0] = $int",
        ],
        {
            "int": [
                "@ints[«$small¦$small¦-1¦0»]",
                "«len¦sum¦max»(@ints)",
                "@ints.count($small)",
                "(@ints.pop() if len(@ints) > n else $int)",
                "@rows[$small][«0¦-1»]",
                "@pair[«0¦1»]",
                "bisect.bisect_left(sorted(@ints), $int)",
            ],
            "float": ["@floats[«$small¦-1»]", "«sum¦min»(@floats)"],
            "bool": ["$int in @ints", "@ints «is¦==¦<» @ints2", "len(@ints) > n"],
            "ints": [
                "[$$int for ~int in @ints«¦ if $$bool»]",
                "[$$int for ~small in range(n)]",
                "«sorted¦list»(@ints)",
                "@ints«[:]¦[::-1]¦[1:] + [$int]¦.copy()»",
            ],
        },
    ),
    "dicts": Theme(
        [
            "@table[$small] = $int",
            "~small = $small\n@table[~small] = @table.get(~small, 0) + $int",
            "~small = $small\nif ~small in @table:\n «del @table[~small]¦@table[~small] -= 1»\nelse:\n FEW",
            "@table.«setdefault($small, $int)¦pop($small, None)¦update({$small: $int})¦update(@table2)»",
            "@tally[$int % 5] += «1¦$int»",
            "@groups[$int % 3].append($int)",
            "@cells[$small, $int % 3] = «$float¦$int¦@ints¦None¦(@small, @float)»",
            "~pair = ($small, 0)\nif ~pair in @cells:\n events.append(@cells.pop(~pair))",
            "!ints = @groups[$small]",
            "!table = «@table¦dict(@table)¦{~small: $$int for ~small in range(4)}»",
            "for ~small, ~int in «list(@table.items())¦sorted(@tally.items())¦@table.items()»:\n LOOP",
            "@set.«add¦add¦discard»($int % «n¦40»)",
            "~small = $small\nif ~small not in @set:\n @set.add(~small)\n BLOCK",
            "&set «|¦-¦^»= «{$small, $small}¦@set2»",
            "for ~int in «sorted¦list»(@set):\n LOOP",
        ],
        {
            "int": [
                "@table.«get¦get¦pop¦setdefault»($small, «0¦-1»)",
                "@tally[$small]",
                "len(«@table¦@set¦@groups[$small]¦@set & @set2»)",
                "sum(«@table.values()¦@set»)",
                "max(@table, key=@table.get, default=0)",
            ],
            "bool": ["$small «¦not »in «@table¦@set¦@tally»"],
        },
    ),
    "queues": Theme(
        [
            "@queue.append«¦left»($int)",
            "if @queue:\n ~int = @queue.pop«left¦»()\n BLOCK",
            "@queue.rotate(«1¦-2»)",
            "while len(@queue) > 3:\n &int += @queue.popleft()",
            "heapq.heappush(@heap, ($float, $int))",
            "if @heap:\n ~float, ~int = heapq.heappop(@heap)\n BLOCK",
            "while @heap and @heap[0][0] < $float:\n ~float, ~int = heapq.heappop(@heap)\n LOOP",
            "bisect.insort(@ints, $int)",
        ],
        {"int": ["len(«@queue¦@heap»)", "@queue[«0¦-1»]", "sum(@queue)"], "bool": ["len(@queue) > 2"]},
    ),
    "instances": Theme(
        [
            "@body.hits «=¦+=» $int",
            "@body.x «=¦+=¦-=» $float",
            "«@body¦@bodies[$small]».push($float)",
            "for ~body in @bodies[:4]:\n ~body.push(«@body.push($float)¦random.random()» + $float)",
            "@body.trail«.append($int)¦ = @ints¦ = [$int]»",
            "@body.hits, @ints[0] = @ints[0], @body.push($float)",
            "events.append(«@body¦@link¦(@body, @ints)»)",
            "!ints = @body.trail",
            "!body = «@body¦@bodies[$small]¦Body($float, $int, @ints)¦Heavy($float, 0, [])¦@body + @body2»",
            "!body = «min¦max»(@bodies, key=lambda b: b.«x¦hits¦energy»)",
            "@body.x, @body2.x = @body2.x, @body.x + 1",
            "@bodies.append(«@body¦Body($float, 0, [1])»)",
            "@bodies«[$small] = @body¦.sort(key=lambda b: b.hits)»",
            "!bodies = [b for b in @bodies if b.hits «< 50¦% 4 != 3»]",
            "for ~body in @bodies«¦[:3]»:\n LOOP",
            "&link = Link($int, &link)",
            "if &link is not None:\n «&link = &link.next¦&link.value += $int¦&link.next = None»",
            "~link = @link\nwhile ~link is not None:\n &int += ~link.value\n ~link = ~link.next",
        ],
        {
            "int": ["«@body¦@bodies[$small]».hits", "@body.push($float)", "len(@body.trail)"],
            "float": ["@body.«x¦x¦energy»", "@bodies[$small].x"],
            "bool": ["@body is @body2", "isinstance(@body, Heavy)", "@link is None"],
        },
    ),
    "routes": Theme(
        [
            *["!stop = $stop", "@stops.append($stop)"] * 2,
            "if $bool:\n «&stop = $stop¦@stops.append(@stop)¦events.append(@stop)»",
            "&stop, &stop2 = &stop2, $stop",
            "&stop = &stop2 = $stop",
            "@stops[«0¦-1»] = $stop",
            "@stops«.sort()¦.sort(key=lambda p: p[1])¦.reverse()¦.insert(1, @stop)»",
            "!stops = «sorted(@stops)¦[@stop] * 3¦@stops[::-1]»",
            "!stops = [p for p in @stops if p is not @stop] + [@stop]",
            "for ~stop in «@stops[:5]¦sorted(@stops)[:3]¦(@stop, @stop2)¦zip(range(3), range(n))»:\n LOOP",
            "~stop = $stop\nif ~stop not in @parents:\n @parents[~stop] = @stop\n @stops.append(~stop)",
            "~stop = $stop\nfor ~small in range(3):\n FEW\n @stops.append(~stop)",
            "heapq.heappush(@stops, $stop)\n!stop = heapq.heappop(@stops)",
            "events.append(«$stop¦(@stop, $stop)¦[@stop, @stop2]»)",
            "!small, !int = @stop[0] % n, @stop[1]",
        ],
        {
            "stop": [
                *["@stop", "(@small, $small)"] * 2,  # no constant, which CPython would share
                "«¦Point»((@stop[0] + 1) % 5, @stop[1])",
                "@stops[«0¦-1¦$small % len(@stops)»]",
                "($stop if $bool else $stop)",
                "«min¦max»(«@stops¦@stop, $stop»«¦, key=lambda p: p[1]»)",
                "@parents.«get¦setdefault»(@stop, $stop)",
                "«nearer($stop, $stop)¦wander($stop, $small % 3)¦tuple(@stop)¦divmod($small, 3)»",
            ],
            "bool": ["$stop is «¦not »@stop", "@stops[«0¦-1»] is @stop", "@stop in «@stops¦@parents»"],
            "int": ["@stop[«0¦1»]", "sum(p is @stop for p in @stops)"],
        },
    ),
    "views": Theme(
        [
            *["!lane = $lane", "@lanes.append($lane)"] * 2,
            "if $bool:\n «&lane = $lane¦@lanes.append(@lane)¦events.append(@lane)»",
            "&lane, &lane2 = &lane2, $lane",
            "&lane = &lane2 = $lane",
            "@lanes[«0¦-1»] = $lane",
            "@lane[$small] += 1",
            "for ~lane in «@lanes[:4]¦@grid[:3]¦(@lane, @lane2)»:\n LOOP",
            "~lane = $lane\nfor ~small in range(3):\n FEW\n @lanes.append(~lane)",
            "for ~small in range(3):\n ~lane = @grid[0]\n FEW\n if $bool:\n  &lane = ~lane",
            "events.append(«$lane¦(@lane, $lane)¦@lane is @lanes[-1]»)",
        ],
        {
            "lane": [
                *["@lane", "@grid[«0¦$small»]"] * 2,
                "@lanes[«0¦-1»]",
                "@lane«[:]¦.T¦.view()¦.reshape(-1)»",
                "np.asarray(@lane)",
                "($lane if $bool else $lane)",
            ],
            "bool": ["@lane[0] > @lane2[1]"],
        },
    ),
    "gaps": Theme(
        [
            *["!reading = $reading", "@readings.append($reading)"] * 2,
            "if $bool:\n &reading = $reading",
            "@readings[«0¦-1¦$small»] = $reading",
            "!readings = «@readings[::-1]¦[e if e > 1 else $reading for e in @readings]¦[$reading] * n»",
            "for ~reading in @readings[:5]:\n LOOP",
            "events.append(«$reading¦(@reading, @small)¦@reading * 2»)",
        ],
        {
            "reading": [
                *["@reading", "@readings[«0¦1¦-1¦$small»]"] * 2,
                "«math.nan¦np.nan¦float(@small)¦float(@reading)»",
                "($reading if $bool else $reading)",
                "«min¦max»(«@readings¦@reading, $reading»)",
            ],
            "bool": [
                "$reading is «¦not »«math¦np».nan",
                "$reading in @readings",
                "@readings == @readings2«¦[:]»",
                "math.isnan(@reading)",
            ],
            "int": ["@readings.count($reading)", "len(«set¦Counter»(@readings))"],
        },
    ),
    "text": Theme(
        [
            "&text += $word",
            "!word = $word",
            "~word = $word\n@labels[~word] = @labels.get(~word, 0) + 1",
            "for ~word in @text«.split()¦.split(',')¦[:6]»:\n LOOP",
            "!text = «@text.strip()¦@text[1:]¦'-'.join(@labels)¦@text.replace('o', '0')¦@text.upper()»",
            "events.append(f'{@small}:{@word}«¦ {@float:.2f}¦ {@int:>4}»')",
        ],
        {
            "word": ["@word", "'«a¦be¦, »'", "str($int % 100)", "chr(97 + $int % 26)", "@text[«:2¦-3:»]"],
            "int": ["len(«@text¦@word»)", "@text.«find¦count»($word)", "@labels.get($word, 0)"],
            "bool": ["$word in «@text¦@labels»", "@word «==¦<» $word", "@text.startswith($word)"],
        },
    ),
    "arrays": Theme(
        [
            "@vector[$small] «=¦+=» $float",
            "@grid[$small, $small] «=¦-=» $float",
            "@counts[$small] += «1¦$int % 9»",
            "!vector = $vector",
            "!vector = «@vector¦@vector[::-1]¦@grid[$small]¦@grid[:, $small]¦@vector.copy()»",
            "&vector «+¦-»= $vector",
            "&vector *= 0.5",
            "&vector, &vector2 = &vector2, &vector",
            "«@vector[:]¦@grid[$small]¦@grid[:, $small]» = $vector * 0.5",
            "@vector[1:-1] = 0.5 * (@vector2[2:] + @vector2[:-2])",
            "@vector[@vector > $float] = $float",
            "@grid[1:-1, 1:-1] = 0.25 * (@grid2[:-2, 1:-1] + @grid2[1:-1, 2:])",
            "!grid = «@grid.T¦@grid * 0.5 + @vector¦np.outer(@vector, @vector2) % 3»",
            "np.«add¦subtract»(@vector, $float, out=@vector2)",
            "~vector = np.array([$float, $float, 1.0])\n~vector[1] += $float\n&float += ~vector[$int % 3]",
            "events.append(«@vector¦@vector.copy()¦@vector[:2] * 2¦@counts.tolist()»)",
            "for ~float in @vector«¦[:4]»:\n LOOP",
            "for ~vector in @grid[:3]:\n LOOP",
            "@frames.append(«$vector¦@vector»)",
            "~vector = @frames[«-1¦0»]\n~vector[$small] += $float\nBLOCK",
        ],
        {
            "vector": [
                *["@vector"] * 3,
                "($vector «+¦-» «$vector¦$float¦@counts»)",
                "($vector * «0.5¦-0.75»)",
                "np.sqrt(np.abs($vector))",
                "np.where($vector > $float, $vector, 0.0)",
                "np.roll($vector, 1, axis=0)",
                "(«np.sort($vector)¦@grid.max(axis=0)¦np.clip($vector, -2, 2)» + 0.0)",  # no -0.0
            ],
            "float": [
                "@vector[$small]",
                "float(@vector[$small])",
                "@grid[$small, $small]",
                "($vector.max() + 0.0)",
            ],
            "int": [
                "«int¦int¦»(@counts«[$small]¦.sum()»)",
                "int(«np.argmax($vector)¦($vector > 0.5).sum()»)",
            ],
            "bool": ["($vector > $float).«any¦all»()"],
        },
    ),
    "draws": Theme(
        [
            "«@rng¦@dice¦random».shuffle(@ints)",
            "!vector = «@rng.random(n)¦@rng.normal(size=n)¦np.random.rand(n)¦@rng.permutation(@vector)»",
            "if «@rng¦@dice¦random¦np.random».random() < 0.«3¦7»:\n BLOCK",
            "&float += @rng.«normal()¦exponential(2.0)»",
        ],
        {
            "float": [
                "@rng.«random()¦normal(0.0, 2.0)¦uniform(-1, 1)¦gamma(2.0)»",
                "«@dice¦random».«random()¦gauss(0, 1)¦uniform(1, 2)¦expovariate(1.5)»",
                "np.random.«rand()¦randn()»",
            ],
            "int": [
                "int(@rng.«integers(n)¦poisson(3.0)¦binomial(10, 0.3)»)",
                "«@dice¦random».«randint(1, 6)¦randrange(n)¦choice(@ints)¦getrandbits(8)»",
                "np.random.randint(10)",
            ],
        },
    ),
    "overflow": Theme(
        [
            "&state = (&state * «6364136223846793005¦1103515245» + $int) "
            "«& 0xFFFFFFFFFFFFFFFF¦% 2**31¦% (2**61 - 1)»",
            "&state ^= «(&state << 13) & 0xFFFFFFFFFFFFFFFF¦&state >> 7»",
            "&state = &state * &state % 1000000007",
            "&state = &state * «31¦1000003» + $int",
            "&int = &int * «1000¦-65537» + $int",
            "&int «*= @small + 2¦<<= 9»",
            "if abs(&int) > «10**20¦2**62»:\n &int «%= 1000¦//= 10**15»",
            "events.append(@state «* @state¦+ 1¦<< 20»)",
        ],
        {"int": ["(@state «% 100¦>> 33¦& 255»)", "(«2¦10» ** (@small % 40))", "($int * 10**«9¦17»)"]},
    ),
    "errors": Theme(
        [
            "try:\n RISK\n BLOCK\nexcept «ERRORS¦ERRORS¦Exception»:\n FEW",
            "try:\n BLOCK\n RISK\nexcept «LookupError¦IndexError¦ValueError»:\n FEW\n"
            "except ERRORS:\n FEW\nelse:\n FEW",
            "try:\n RISK\n BLOCK\nexcept ERRORS as error:\n events.append(type(error).__name__)",
            "try:\n BLOCK\n RISK\nexcept ERRORS:\n BLOCK\nfinally:\n FEW",
            "try:\n BLOCK\nfinally:\n FEW",
            "try:\n try:\n  RISK\n finally:\n  FEW\nexcept ERRORS:\n FEW",
            "try:\n &int += RISKY\n BLOCK\nexcept ERRORS:\n FEW",
            "assert $int != «13¦-7», 'unlucky'",
        ],
        {},
    ),
    "callouts": Theme(
        [
            "«report($int)¦print($int, $float, file=output)¦output.write(f'{@int} ')»",
            "if @small % «4¦7» == «0¦3»:\n «report($int)¦print('at', @small, file=output)¦retune()»",
            "if $bool:\n meddle(«@ints¦@table¦@body¦@vector¦@floats¦@rng¦@set»)",
            "meddle(«@ints¦@table¦@body¦@vector¦@bodies¦@stops¦@readings»)",
            "retune()",
            "~ints = [$int, 1]\n«~ints.append(report(abs($int)))¦meddle(~ints if $bool else @ints)»\nFEW",
            "«report(@stop)¦report(@reading)¦!stop = copy.copy(@stop)¦!reading = copy.copy(@reading)»",
            "with section($small):\n BLOCK",
            "!ints = json.loads(json.dumps([int(e) for e in @ints]))",
            "&float += float(Fraction($small, 4))",
            "for ~int in unknown_items($small):\n LOOP",
        ],
        {"int": ["report($int)", "LIMIT", "LIMIT"], "float": ["SCALE", "SCALE", "($float * SCALE)"]},
    ),
    "generators": Theme(
        [
            "for ~int in GENERATOR:\n LOOP",
            "for ~small, ~int in «enumerate(GENERATOR)¦zip(range(4), GENERATOR)»:\n LOOP",
            "!ints = «list¦sorted»(GENERATOR) + [1]",
            "@ints.extend(itertools.islice(GENERATOR, 2))",
            "for ~small, ~small2 in itertools.«product(range(3), [0, 1])¦combinations(range(4), 2)»:\n LOOP",
        ],
        {
            "int": [
                "sum(«GENERATOR¦$$int for ~small in range(4)¦map(abs, @ints)»)",
                "«max(GENERATOR, default=0)¦next(GENERATOR, -1)»",
                "functools.reduce(lambda a, b: a ^ b, @ints, 0)",
            ],
            "bool": ["«any¦all»($$bool for ~int in @ints)"],
        },
    ),
    "helpers": Theme(
        [
            "HELPER",
            "!int = HELPER",
            "&int += «HELPER¦RECURSION¦CLOSURE»",
            "CLOSURE",
            "events.append(RECURSION)",
        ],
        {"int": ["HELPER", "HELPER", "RECURSION"]},
    ),
    "nests": Theme(["NEST"], {}),
}

# Statements that raise now and then.
RISKS = [
    "&int += $int «//¦%» ($int % 3)",
    "&float += $float / ($int % 2)",
    "&float = math.sqrt($float - 1)",
    "&int += «@ints[$int % 50]¦@table[$int % 50]¦@ints.index($small)¦@ints.pop() + @ints2[n]»",
    "@vector[$int % 50] = $float",
    "if $bool:\n raise «ValueError('bad')¦KeyError($int)¦Rejected($int)»",
    "&int += checked($int)",
]
ERRORS = "(ArithmeticError, LookupError, ValueError)"

# A program holds those of these that it names. The last few have statements that only Python runs.
DEFINITIONS = {
    "Point": "Point = namedtuple('Point', 'row column')",
    "Rejected": "class Rejected(ValueError):\n pass",
    "checked": "def checked(value):\n if value % 3 == 0:\n  raise ValueError('thirds')\n return value",
    "nearer": "def nearer(first, second):\n if first[0] < second[0]:\n  return first\n return second",
    "wander": "def wander(start, steps):\n if steps <= 0:\n  return start\n"
    " return wander(«start¦(start[1], start[0])», steps - 1) if start[0] % 2 else start",
    "Link": "class Link:\n «pass¦__slots__ = ('value', 'next')»\n"
    " def __init__(self, value, next):\n  self.value, self.next = value, next",
    "Body": "«@dataclass(eq=False«¦, slots=True»)\nclass Body:\n x: float\n hits: int\n trail: list¦"
    "class Body:\n def __init__(self, x, hits, trail):\n"
    "  self.x = x\n  self.hits = hits\n  self.trail = trail»\n"
    " def push(self, by):\n  self.x += by\n  self.hits += 1\n  return self.hits\n"
    " def __add__(self, other):\n  return Body(self.x + other.x, 0, self.trail)\n"
    " @property\n def energy(self):\n  return 0.5 * abs(self.x)",
    "Heavy": "class Heavy(Body):\n def push(self, by):\n  self.trail.append(self.hits)\n"
    "  return «Body.push(self, by / 2)¦super().push(by / 2)»",
    "report": "def report(value):\n print(value, len(events), file=output)\n events.append('report')\n"
    " return output.tell() % 5",
    "retune": "def retune():\n globals().update(SCALE=«SCALE * -0.5¦len(events) % 3», LIMIT=(LIMIT + 1) % 9)",
    "meddle": "def meddle(thing):\n match thing:\n"
    "  case list():\n   «thing.reverse()¦thing.extend(thing[:1])¦thing[:] = thing[1:] + thing[:1]»\n"
    "  case dict():\n   thing[len(thing) % 7] = «3¦True¦2**70»\n"
    "  case set():\n   thing ^= {1, 2}\n"
    "  case np.ndarray():\n   thing[::2] += 1\n"
    "  case np.random.Generator():\n   thing.bytes(3)\n"
    "  case _:\n   «thing.hits += 2¦thing.x = 1¦thing.trail = [9, 9]»",
    "section": "@contextlib.contextmanager\ndef section(number):\n events.append(('enter', number))\n"
    " try:\n  yield\n finally:\n  events.append(('leave', number))",
    "unknown_items": "def unknown_items(count):\n try:\n  for k in range(count % 4):\n"
    "   events.append('next')\n   yield k\n except KeyError:\n  pass",
}

IMPORTS = """
import bisect, contextlib, copy, functools, heapq, io, itertools, json, math, random
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass
from fractions import Fraction
import numpy as np
"""
