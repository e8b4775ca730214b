from function_cases import FLOATS, Case, cases

CASES = [
    *cases(
        "special.softmax(x)", "special.softmax(x, axis=-1)", "special.log_softmax(x, -1)", dtypes=(*FLOATS, "int64")
    ),
    *cases(
        "special.logsumexp(x)",
        "special.logsumexp(x, axis=-1, keepdims=True)",
        "special.logsumexp(a, axis=0, b=w)",
        "special.logsumexp(a, axis=1, b=v, return_sign=True)",
        dtypes=(*FLOATS, "int64"),
    ),
    Case("np.i0(x)", dtypes=(*FLOATS, "int64", "bool")),
]
