"""Expressions that reach every entry of the table of ATen operations. Each group is compiled as one graph."""

import math

import torch


def operands():
    generator = torch.Generator().manual_seed(0)

    def normal(*shape):
        return torch.randn(shape, generator=generator)

    def integers(low, high, *shape):
        return torch.randint(low, high, shape, generator=generator)

    return {
        "x": normal(4, 6),
        "y": normal(4, 6),
        "v": normal(6),
        "u": normal(4, 6).sigmoid(),
        "s": normal().double(),
        "t": normal(2, 3, 4),
        "h": normal(4, 6).bfloat16(),
        "odd": torch.tensor([0.0, -0.0, math.nan, math.inf, -math.inf, 2.5]),
        "i": integers(-9, 10, 4, 6),
        "j": integers(1, 4, 4, 6),
        "k": torch.tensor([2, 0, 2, 1]),
        "byte": integers(0, 256, 4, 6).to(torch.uint8),
        "m": normal(4, 6) > 0,
        "line": normal(2, 4, 9),
        "image": normal(2, 4, 7, 6),
        "volume": normal(1, 2, 4, 5, 4),
        "w": normal(4, 2, 3, 2),
        "c": normal(4),
        "mean": normal(4),
        "variance": normal(4).exp(),
        "query": normal(2, 4, 6, 8),
        "key": normal(2, 2, 7, 8),
        "value": normal(2, 2, 7, 8),
        "bias": normal(6, 7).masked_fill(torch.arange(6)[:, None] == 2, -math.inf),
    }


def _each(template, words):
    return "; ".join(template.format(word) for word in words.split())


_ANYWHERE = "abs neg exp expm1 sin cos tan atan sinh cosh tanh erf erfc sigmoid floor ceil trunc round sign reciprocal"
_IN_UNIT = "sqrt rsqrt log log2 log10 log1p asin acos lgamma"
_UNARY = f"{_ANYWHERE} {_IN_UNIT} exp2 asinh atanh erfinv digamma sgn special.erfcx special.ndtri"
_BITWISE = "bitwise_and bitwise_or bitwise_xor"
_LIMITS = "maximum minimum clamp_min clamp_max"
_SHIFTS = "bitwise_left_shift bitwise_right_shift"

#: Statements end at a semicolon or with the line.
VALUES = {
    "functions": f"""
        {_each("torch.{}(u)", _UNARY)}; torch.acosh(u + 1); torch.round(x, decimals=1); torch.round(x * 50, decimals=-1)
        {_each("torch.{}(x, y)", "atan2 hypot logaddexp copysign nextafter")}; x.copysign(-1)
        {_each("torch.{}(odd)", "isnan isinf signbit sign relu")}; {_each("torch.{}(i)", "isnan signbit floor sqrt")}
        {_each("torch.{}(odd, x)", f"{_LIMITS} fmax fmin")}
        x.clamp(-0.5, 0.25); x.clamp(y, u); x.clamp(max=0); i.clamp(0.5); x.clamp_min(0); x.clamp_max(0); F.hardtanh(x)
        x.lerp(y, 0.75); x.lerp(y, u); x.addcmul(y, v, value=2); x.addcdiv(y, u)
        F.elu(x, 0.5); F.selu(x); F.leaky_relu(x, 0.2)
    """,
    "arithmetic": f"""
        x + v; x.add(y, alpha=2); x.sub(i, alpha=3); 2 - x; torch.rsub(x, y, alpha=2); x * s; i / j; i * 0.5
        byte - 200; m + m.flip(0); m * m.flip(0); h * 1.01; h + i; h * s; byte + i.char()
        {_each("aten.{}.Scalar(i, 3)", "add sub mul div fmod remainder")}; 7 % j; x % -0.75; i % j; i.fmod(j)
        x // y; i // j; aten.floor_divide.Scalar(i, 2); i.div(j, rounding_mode="trunc"); x.div(y, rounding_mode="trunc")
        i.div(-2, rounding_mode="floor"); aten.div.Scalar_mode(x, 2, rounding_mode=None)
        {_each("u ** {}", "2 3 0.5 -0.5 -1 -2 0 1.7 y")}; 2 ** x; i ** 3; i ** (j - 2)
        {_each("torch.{0}(i, j); torch.{0}(i, 2); torch.{0}(3, j)", f"{_BITWISE} {_SHIFTS}")}
        i << j; i >> j; i << 1; i >> 1; ~i; ~m; x.logical_not()
        {_each("torch.{}(i, m)", "logical_and logical_or logical_xor")}
        {_each("i {0} x.round(); i {0} 2.5", "== != < <= > >=")}; h == h.flatten()[0].double() + 1e-5
        torch.where(m, x, i); torch.where(m, 1.5, h); x.masked_fill(m, -math.inf); x.masked_fill(m, s)
        x.masked_fill(m, s.long()); x.masked_fill(m, s.half())
    """,
    "lists": f"""
        {_each("torch._foreach_{}([u])", f"{_ANYWHERE} {_IN_UNIT}")}
        {_each("F_({0!r}, [u, v], [x, v]); F_({0!r}, [u, v], 2); F_({0!r}, [u, v], [2, 3])", "add sub mul div pow")}
        {_each("F_({0!r}, [u], [x]); F_({0!r}, [u], 0.5); F_({0!r}, [u], [0.5])", _LIMITS)}
        {_each("F_({!r}, [u, v], s)", "add mul div")}; F_("pow", 2, [x]); F_("norm", [x, v]); F_("norm", [x], 1)
        {_each("F_('lerp', [x], [y], {})", "0.25 [0.25] [u]")}
        {_each("F_({0!r}, [x], [y], [u], 2); F_({0!r}, [x], [y], [u], [2])", "addcmul addcdiv")}
        aten._foreach_copy([x], [i]); aten._foreach_zero([x]); aten._foreach_add.Tensor([x], s.float())
    """,
    "views": """
        x.view(2, -1) + 1; x.t().reshape(-1) + 1; x[None, 1:, ::2] + 1; x[-1] + 1; x[:, -9:2] + 1; x[3:1] + 1
        t.permute(2, 0, 1) + 1; t.transpose(0, -1) + 1; v.expand(3, -1) + 1; x[:1].squeeze() + 1; x[:1].squeeze(0) + 1
        t[:1, :1].squeeze((0, 1)) + 1; x.detach() + 1; aten.alias(x) + 1; aten._reshape_alias(x, [24], [1]) + 1
        [part + 1 for part in (*x.split(4, 1), *x.split([1, 0, 3]), *t.unbind(1))]
        x.unsafe_split(3); x.unsafe_split_with_sizes([1, 3])
        t.diagonal(1, 2, 1) + 1; x.diagonal(-1) + 1; x.unfold(1, 3, 2) + 1; x.view(torch.int32) + 1
        (x.t() + 1).as_strided((3, 2), (5, 2), 1) + 1
    """,
    "copies": """
        x.t().contiguous(); image.contiguous(memory_format=torch.channels_last); x.half(); x.int(); x.bool()
        prims.convert_element_type(x, torch.int8); aten.copy(x, i[0]); aten.fill(x, s); torch.tensor([1.0, 2.0]) * s
        torch.cat([x, i, x[:0]]); torch.cat([x, y], -1); torch.stack([x, y], 1); x.repeat(2, 1, 3)
        t.flip(0, 2); prims.rev(x, [1]); x.roll(5); t.roll((1, -1), (1, 2)); t.tril(1); x.triu(-1)
        F.pad(t, (1, -1, 0, 2), value=3); x.slice_scatter(y[:, :2], 1, 1, 5, 2); x.select_scatter(v, 0, -1)
        x.diagonal_scatter(c, 1); x.diagonal_scatter(c[:3], -1); t.diagonal_scatter(x[:3, :2], 1, 0, 2)
        torch.zeros(2) + s; torch.zeros_like(x.t()); x.new_zeros(2); aten.zero(x); torch.ones(2); torch.ones_like(i)
        x.new_ones(2); torch.full((2,), 3); torch.full_like(x, 2); aten.fill(i, 2); m.new_full((2,), True)
        torch.arange(5); torch.arange(2, 5); torch.arange(1, -1, -0.3); torch.linspace(0, 1, 5); torch.eye(3)
        prims.iota(3, start=1, step=2, dtype=torch.int32, device=x.device, requires_grad=False)
        torch.empty(2).isnan() & False; torch.empty_like(x).isnan() & False; x.new_empty(2).isnan() & False
        torch.empty_strided((2, 3), (1, 2)).isnan() & False; x.new_empty_strided((2,), (1,)).isnan() & False
        torch.empty_permuted((2, 3), (1, 0)).isnan() & False
    """,
    "reductions": """
        x.sum(); t.sum((0, -1), True); m.sum(0); h.sum(1); x.sum(1, dtype=torch.float64); s.sum(0); x[:0].sum(0)
        x.mean(); t.mean(1); x.prod(); j.prod(0); x.max(); odd.min(); t.amax((1, 2)); t.amin(0); x.max(1)
        prims.sum(x, [0]); prims.prod(x, [0]); prims.amax(x, [0]); prims.amin(x, [0]); prims.var(x, [0], correction=0)
        i.min(0, True); i.argmax(); x.argmin(1); m.any(); i.any(0); m.any((0, 1)); byte.all(); m.all(1); m.all((0,))
        x.var(1); torch.var_mean(t, (0, 1), correction=0); x.std(); x.logsumexp(0)
        x.norm(dim=1); x.norm(1); x.norm(0); x.norm(math.inf, 0); x.norm(3); torch.cdist(x, y, 1.5); F.pdist(x)
        x.cumsum(1); m.cumsum(0); j.cumprod(1); x.sort(0); i.sort(descending=True, stable=True); x.topk(2)
        x.topk(3, 0, largest=False); aten._safe_softmax(bias, 1)
        torch.searchsorted(x.sort()[0], y); torch.searchsorted(v, 0.1, sorter=v.argsort())
        torch.bucketize(i, torch.arange(-4, 5, 2), right=True); torch.bucketize(1, torch.arange(3))
    """,
    "indices": """
        t[:, k]; t[k % 2, :, k - 3]; t[:, k[:, None], k]; aten._unsafe_index(x, [k]); x.gather(1, j[:2])
        x.index_select(1, k); x.masked_scatter(m, y); x.scatter(1, j[:2, :1], y); x.scatter(0, j, 2.0)
        x.scatter_add(0, j, y); aten.scatter.reduce(x, 0, j, y, reduce="multiply")
        aten.scatter.value_reduce(x, 0, j, 2, reduce="add")
        x.repeat_interleave(k, 0, output_size=5); aten.index_put(t, [None, m[:3, :4]], v[:1], True)
        x.scatter_reduce(0, j, y, "amax"); x.scatter_reduce(1, j, y, "mean", include_self=False)
        i.scatter_reduce(1, j, i, "amin", include_self=False); x.index_reduce(0, k, y, "prod")
        x.index_put((k,), y, True); x.index_put((k[:2], k[2:]), c[:2]); x.index_put((m,), s.float())
        m.index_put((k,), m, True); aten._unsafe_index_put(x, [None, k[:2]], y[:, :2]); x.index_add(0, k, y)
        F.embedding_bag(j.flatten(), x, torch.tensor([0, 5, 5, 20]), mode="max", padding_idx=3)
        aten._embedding_bag(x, k, torch.tensor([0, 1]), False, 1)[0]
        F.embedding_bag(j, x, mode="sum", per_sample_weights=u)
    """,
    "layers": """
        x @ v; v @ v; torch.vdot(v, v); torch.addmv(c, x, v, beta=2); torch.addmm(odd, x.t(), y, beta=0, alpha=2)
        i @ j.t(); torch.baddbmm(c[:3], t, t.mT); torch.addbmm(c[:3], t, t.mT)
        F.batch_norm(image, mean, variance, c, c); F.instance_norm(image); F.rms_norm(x, (6,), v)
        aten._batch_norm_no_update(image, c, c, mean, variance, 0.1, 1e-5)[0]
        F.interpolate(image, scale_factor=2); F.interpolate(image, (5, 9), mode="bilinear")
        F.grid_sample(image, t.view(2, 3, 2, 2), align_corners=False); F.fold(line, (4, 4), 2)
    """,
}

#: These are differentiated too.
GRADIENTS = {
    "activations": f"""
        {_each("F.{}(x)", "relu gelu silu tanh sigmoid softplus")}; F.gelu(x, approximate="tanh")
        x.softmax(0); t.log_softmax(-1); F.cross_entropy(x, k, ignore_index=1); x[1:, ::2] * 2; x[1] * 2
        F.embedding(j, x, padding_idx=1); F.embedding(k, y, scale_grad_by_freq=True); F.linear(x, y, c); t @ t.mT
    """,
    "windows": f"""
        F.conv2d(image, w, c, (2, 1), 1, (1, 2), 2); F.conv_transpose1d(line, w[..., 0], None, 2, 1, 1)
        F.max_pool2d(image, 3, 2, 1, ceil_mode=True); F.max_pool3d(volume, 2); F.adaptive_max_pool2d(image, (7, 3))
        F.avg_pool2d(image, 3, 2, 1, count_include_pad=False); F.avg_pool3d(volume, 2)
        F.adaptive_max_pool3d(volume, (2, 5, 2))
        F.adaptive_avg_pool2d(image, (3, 4)); F.adaptive_avg_pool3d(volume, (2, 5, 2))
        {_each("F.pad(line, (2, -1), {0!r}); F.pad(image, (0, 1, 2, 0), {0!r})", "reflect replicate")}
        {_each("F.pad(volume, (1, 0, 0, 1, 0, 0), {!r})", "reflect replicate")}
    """,
    "norms": """
        F.layer_norm(x, (6,), v, v); F.layer_norm(t, (3, 4)); F.group_norm(image, 2, c, c)
        F.batch_norm(line, mean, variance, c, c, training=True); F.batch_norm(image, c.detach(), u[:, 0].detach(), c)
        F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        F.scaled_dot_product_attention(query[:, :2], key, value, bias, scale=0.5)
    """,
}
#: The operands that have no gradient.
FIXED = ("mean", "variance", "bias")
