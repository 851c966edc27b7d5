"""The operations that programs are made of, in families. Each is a template under its rule of the contract.

Operands: `x`, `y`, `z` are anything dense, `k`, `n` integers, `m` a mask, and `s`, `t` sparse.
«a¦b» is a choice, and a name in capitals is a parameter that expressions.py fits to the first operand.
"""

from typing import NamedTuple

from fusile.operations import REDUCTIONS, UFUNCS


class Operation(NamedTuple):
    rule: str
    template: str


def _family(**templates):
    """`templates` has the operations of each rule, one to a line."""
    return [
        Operation(rule, line.strip())
        for rule, lines in templates.items()
        for line in lines.strip().split("\n")
    ]


_UFUNC_RULES = {
    name: rule
    for rule, names in {
        "continuous": "add subtract negative positive conjugate fabs",
        "multiplied": "multiply square",
        "divided": "divide reciprocal",
        "algebraic": "absolute sqrt",
        "sign": "sign",
        "bounded": "maximum minimum fmax fmin clip",
        "signed": "copysign signbit",
        "monotone": "exp exp2 expm1 log log2 log10 tanh sinh arcsinh arctan cbrt erf",
        "shifted": "log1p",
        "transcendental": "sin cos tan cosh arcsin arccos arccosh arctanh arctan2 hypot erfinv ndtri logit",
        "underflowing": "erfc erfcinv expit",
        "power": "power float_power",
        "unbounded": "logaddexp logaddexp2 gammaln ndtr xlogy",
        "reflected": "psi",
    }.items()
    for name in names.split()
}


def _ufunc(row):
    name, part = row.part_of or (row.name, None)
    takes_floats = any(loop.startswith("d") for loop in row.ufunc.types)
    operands = "xk" if name == "ldexp" else "xyz" if takes_floats else "kn"
    module = "special" if row.module == "scipy.special" else "np"
    call = f"{module}.{name}({', '.join(operands[: row.ufunc.nin])})"
    return Operation(_UFUNC_RULES.get(name, "elementwise"), call if part is None else f"{call}[{part}]")


ARITHMETIC = _family(
    continuous="""
        (x + y)
        (x - y)
        (x «+¦-» y)
        (-x)""",
    multiplied="""
        (x * y)
        (x * y)""",
    squared="(x ** 2)",
    divided="(x / y)",
    algebraic="«abs(x)¦np.sqrt(abs(x))»",
    bounded="np.«maximum¦minimum»(x, y)",
    selected="np.where(m, x, y)",
    elementwise="""
        (x «<¦<=¦>¦>=¦==¦!=» y)
        (x «%¦//» «y¦3¦(-2)¦4»)""",
    monotone="np.«exp¦tanh»(x)",
    cast="x.astype(DTYPE)",
)

ELEMENTWISE = [
    *map(_ufunc, UFUNCS.values()),
    *_family(
        elementwise="""
            (k «&¦|¦^» n)
            (k «<<¦>>» «1¦3¦7¦33»)
            (~«k¦m»)
            (m «&¦|¦^» (x != 1))
            np.divmod(x, y)[«0¦1»]
            np.«real¦imag»(x)
            x.«real¦imag¦conj()»
            np.round(x«¦, 1¦, -1¦, 2»)
            np.nan_to_num(x)
            np.«add¦subtract»(x, y, dtype=DTYPE)
            np.select([m, x > 1], [x, y], 2)""",
        power="(x ** «3¦0.5¦(-1)¦0¦1¦2.5¦(-2.0)»)",
        bounded="«np.clip(x, -1, 2)¦x.clip(0, None)¦x.clip(y, 3)»",
        transcendental="np.angle(x)",
    ),
]

_BITWISE = "¦".join(name for name in REDUCTIONS if name.startswith(("bitwise", "logical")))

REDUCING = _family(
    summed="""
        x.sum(ALONG)
        x.sum(ALONG)
        np.«sum¦nansum¦add.reduce»(x, ALONG)
        np.sum(x, ALONG, dtype=«np.float64¦np.int64¦np.int32»)
        np.«cumsum¦cumsum¦nancumsum¦add.accumulate»(x, axis=AXIS)""",
    extreme="""
        x.«max¦min»(ALONG)
        np.«amax¦amin¦nanmax¦nanmin¦fmax.reduce¦fmin.reduce¦maximum.reduce»(x, ALONG)""",
    averaged="«x.mean(ALONG)¦np.mean(x, ALONG)¦np.average(x, axis=AXIS)»",
    exact=f"""
        np.«argmax¦argmin¦argmax¦argmin¦nanargmax¦nanargmin»(x«¦, axis=AXIS¦, axis=AXIS, keepdims=True»)
        «m.any(ALONG)¦m.all(ALONG)¦np.any(x, ALONG)¦np.count_nonzero(x, ALONG)»
        np.«{_BITWISE}».reduce(k, ALONG)""",
    product="np.«prod(x, ALONG)¦nanprod(x, ALONG)¦cumprod(x, axis=AXIS)»",
    normwise="""
        np.«std¦std¦nanstd¦nanmean»(x, ALONG)
        np.linalg.norm(x, axis=AXIS«¦, ord=1¦, ord=np.inf»)""",
    quadratic="np.«var¦nanvar»(x, ALONG«¦, ddof=1»)",
)

VIEWS = _family(
    moved="""
        x[KEY]
        x[KEY]
        x[KEY]
        x.T
        x[«..., None¦None¦:, None»]
        x.«reshape(-1)¦ravel()¦flatten()¦reshape(-1, 1)¦ravel('F')¦reshape(1, -1)»
        x.reshape(«-1, x.shape[-1]¦len(x), -1¦x.shape[::-1]¦-1, 2¦3, -1¦x.shape[::-1], order='F'»)
        «x.copy(«¦'F'»)¦np.«copy¦array¦asarray¦ascontiguousarray¦asfortranarray»(x)»
        np.«swapaxes¦moveaxis»(x, AXIS, AXIS)
        np.«flip(x, AXIS)¦expand_dims(x, AXIS)¦squeeze(x)¦diagonal(x, SMALL)¦atleast_«2¦3»d(x)¦fliplr(x)»
        np.broadcast_to(x, (2, *x.shape))""",
)

_DEFINITE = "np.sign((x[:4, :4] + x[:4, :4].T).real) + 6 * np.eye(len(x[:4]))"

REARRANGING = _family(
    moved="""
        np.concatenate([x, y], axis=AXIS)
        np.«stack([x, y], axis=AXIS)¦«hstack¦vstack¦column_stack¦dstack»([x, y])¦append(x, y)»
        np.roll(x, SMALL«¦, axis=AXIS»)
        np.«tile(x, 2)¦tile(x, (2, 1))¦repeat(x, 2, axis=AXIS)¦repeat(x, 3)»
        np.pad(x, «1¦(0, 2)¦(3, 1)»«¦, mode='edge'¦, mode='wrap'¦, mode='reflect'»)
        np.«tril¦triu»(x[..., :300], SMALL)
        np.diag(x[:300], SMALL)
        np.«array_split(x, 3, axis=AXIS)¦split(x, [2], axis=AXIS)»[«0¦1»]
        sliding_window_view(x, «2¦3», axis=AXIS)
        x[m]
        x[«:, m[0]¦m[:, 0]¦m[:, 0], 1:¦..., m»]
        x[k[..., :9] % len(x), «None¦::-1¦0¦:, -1¦k[..., :9] % x.shape[1]»]
        x[k.ravel()[:200] % len(x)]
        x[..., k.ravel()[:200] % x.shape[-1]]
        x.ravel()[k«¦ % x.size¦ % x.size»]
        x[np.arange(len(x)), k.ravel()[:1] % x.shape[1]]
        np.take(x, k.ravel()[:50].astype(np.int16), axis=AXIS, mode=«'wrap'¦'clip'¦'raise'»)
        np.take_along_axis(x, k % x.shape[-1], -1)
        np.meshgrid(x.ravel()[:99], y.ravel()[:37], indexing=«'xy'¦'ij'»)[«0¦1»]""",
    exact="""
        x[x.real > 0]
        np.diff(x, «1¦2», axis=AXIS)
        np.«sort(x, axis=AXIS¦argsort(x, axis=AXIS», kind='stable')
        np.«flatnonzero(x)¦nonzero(x)[-1]¦argwhere(m)¦where(m)[0]»
        np.bincount(k.ravel() % 7«¦, minlength=9»)
        np.searchsorted(np.sort(x.ravel()), y, side=«'left'¦'right'»)
        np.digitize(x, np.array([-1, 0, 2.5]))
        np.histogram(x, «4¦7», (-3, 4))[0]
        np.unique(k«)¦, return_counts=True)[1]¦, return_inverse=True)[1]»
        np.partition(x, 1, axis=AXIS)
        np.«mgrid¦ogrid»[: min(len(x), 99), 1 : «4¦9 : 2»][«0¦1»]
        np.array([«x, x[::-1]¦x[POINT], 2¦[len(x), 1], [2, x.size]»])
        np.«zeros_like(x¦ones_like(x¦full_like(x, 3¦zeros(x.shape¦full(x.shape[::-1], 2»«¦, dtype=DTYPE»)
        np.arange(«x.shape[-1]¦len(x)¦2, len(x) + 2¦len(x), 0, -1¦0, x.size, 3»«¦, dtype=DTYPE»)
        np.«eye¦tri¦identity»(min(len(x), 300)«¦, dtype=DTYPE»)
        np.linspace(0, «1¦SMALL», x.shape[-1])
        np.«array_equal¦allclose»(x, y)""",
    elementwise="np.isclose(x, y)",
    extreme="np.«maximum¦minimum».accumulate(x, axis=AXIS)",
    outer="np.«outer¦kron¦add.outer¦subtract.outer¦multiply.outer»(x, y)",
    normwise=f"""
        np.«median(x¦nanmedian(x¦percentile(x, 30¦quantile(x, 0.75¦ptp(x», axis=AXIS)
        np.interp(x, np.arange(4.0), np.array([1.0, -2.0, 0.5, 3.0]))
        np.fft.«fft¦rfft¦ifft¦irfft¦fft2¦fftshift¦ifftshift»(x[..., :200])
        special.«softmax¦log_softmax¦logsumexp»(np.clip(x, -4, 4), axis=AXIS)
        np.linalg.«inv¦cholesky¦eigvalsh¦det»({_DEFINITE})
        np.linalg.solve({_DEFINITE}, x[:4, 0])""",
    quadratic="""
        np.cov(x[:40])
        np.cross(x[..., :3], y[..., :3])""",
    accumulated="np.bincount(k.ravel() % 5, weights=x.ravel())",
)

PRODUCTS = _family(
    summed="""
        (x @ y)
        (x @ y)
        (x @ y)
        (x @ y«.T¦[0]¦[:, ::-1]¦[:, 1:]»)
        np.«dot(x, y)¦inner(x, y)¦tensordot(x, y, 1)¦matmul(x, y.mT)»
        np.einsum('«ij,jk->ik¦ij,kj->ki¦...i,...i->...¦ij,j->i¦ij,ij->j¦bij,bjk->bik¦ij,ij»', x, y)
        np.«trace(x)¦einsum('ii->i', x[: len(x.T), : len(x)])¦einsum('ij->j', x)¦vdot(x, y)»
        np.«convolve¦correlate»(x, y.ravel()[:«3¦11»], «'full'¦'same'¦'valid'»)""",
)

SCALARS = _family(
    moved="""
        x[POINT]
        x[POINT]""",
    exact="""
        «len(x)¦x.shape[-1]¦x.size¦x.ndim»
        «float¦int¦bool¦complex¦round»(x[POINT])
        x[POINT].item()
        x.ravel()[int(k[POINT])«¦ % x.size¦:»]
        «min¦max»(x[POINT], y[POINT])
        «min¦max»(x, y)
        (x «and¦or» y)
        (not x)
        (x[POINT] «<¦==» y[POINT] <= 2)
        (int(k[POINT]) «*¦+¦-¦//¦%¦/¦&» int(n[POINT]))
        (int(k[POINT]) «** 3¦<< 5¦>> 2¦* 2**40»)
        (x if m else y)
        divmod(x, y)[«0¦1»]
        math.«floor¦ceil¦trunc¦fabs¦sqrt¦isnan¦isfinite»(x[POINT].real)
        math.«gcd¦lcm»(k[POINT], «6¦(-4)»)""",
    transcendental="math.«exp¦sin¦cos¦tanh¦log¦atan¦erf¦log1p»(float(x[POINT].real))",
    cast="DTYPE(x[POINT])",
    real="""
        «np.array¦sum¦max¦min»([x[r] «+¦*» y[-r] for r in range(min(len(x), «3¦90»))])
        (lambda u, w=1: u - w)(x«¦, y¦, w=y»)""",
)

SPARSE = _family(
    accumulated="""
        (s @ y)
        (s @ y)
        (s.T @ y)
        (x«¦.T» @ s«¦.T»)
        (s @ t«¦.T»)
        s.multiply(«y¦y¦t»)
        (s * «y¦t¦2»)
        (s «+¦-» «t¦t¦y»)
        s.sum(«¦axis=0¦axis=1»)
        s.«toarray()¦diagonal()¦trace()¦tocsr()¦tocsc()¦power(2)»
        s.«max¦min¦argmax¦argmin»(axis=«0¦1»)
        s.«maximum¦minimum»(t)
        (s «!=¦<¦>» t)
        (s «+¦-» sp.eye_array(s.shape[0], format='csr'))
        sp.csr_array((x.ravel()[: s.nnz], «s.nonzero()¦s.indices, s.indptr»), shape=s.shape)
        s[«0¦:, 1¦-1, :»].toarray()""",
    exact="""
        «s.T¦(-s)¦s.copy()¦s.tocoo()¦(s / 4)»
        s.«data¦nnz¦count_nonzero()¦nonzero()[0]»
        s[«1:¦:-1¦::2¦:, 1:¦:, :-2¦2:5, 1:¦0, -1»]
        s[«¦:, »k.ravel()[:40] % min(s.shape)]
        sp.«tril¦triu»(s, SMALL)
        sp.«csr_array¦csc_array¦coo_array¦csr_matrix»(«s¦x»)
        (sp.diags_array(x.ravel()[: s.shape[0]], dtype=None) @ s)""",
    real="«s.max()¦abs(s)¦s.«sign¦ceil¦rint»()¦abs(s).sqrt()»",
    cast="s.astype(«np.float64¦np.float32¦np.int64»)",
    normwise="«s.mean(«¦axis=0¦axis=1»)¦sp.linalg.norm(s«¦, 1¦, axis=1»)»",
)

# A program keeps to one mixture, so that its operations meet each other often.
MIXTURES = {
    "fusion": [ARITHMETIC] * 4 + [REDUCING] * 2 + [VIEWS] * 2 + [PRODUCTS],
    "elementwise": [ARITHMETIC, ELEMENTWISE, ELEMENTWISE, ELEMENTWISE, VIEWS],
    "products": [ARITHMETIC, ARITHMETIC, PRODUCTS, PRODUCTS, PRODUCTS, VIEWS, REDUCING],
    "rearranging": [ARITHMETIC, REARRANGING, REARRANGING, REARRANGING, VIEWS, REDUCING],
    "loops": [ARITHMETIC] * 4 + [SCALARS, SCALARS, VIEWS, REDUCING],
    "sparse": [ARITHMETIC, SPARSE, SPARSE, SPARSE],
    "everything": [ARITHMETIC, ARITHMETIC, ELEMENTWISE, REDUCING, VIEWS, REARRANGING, PRODUCTS, SCALARS],
}

# The rule of each operator that has an in-place form.
UPDATES = {
    "+": "continuous",
    "-": "continuous",
    "*": "multiplied",
    "/": "divided",
    **dict.fromkeys(["%", "//", "&", "|", "^"], "elementwise"),
}
