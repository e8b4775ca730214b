"""Neural-network functions, with PyTorch's layouts and options. They fuse like any other expression."""

from thor._ops.elementwise import sigmoid, tanh
from thor.nn._activations import (
    elu,
    gelu,
    glu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    log_sigmoid,
    mish,
    relu,
    relu6,
    selu,
    silu,
    softplus,
    softsign,
)
from thor.nn._attention import attention
from thor.nn._convolution import conv
from thor.nn._dropout import dropout
from thor.nn._embedding import embedding, one_hot, rotary_embedding
from thor.nn._losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    nll_loss,
)
from thor.nn._normalization import group_norm, layer_norm, rms_norm
from thor.nn._pooling import avg_pool, max_pool
from thor.nn._softmax import log_softmax, logsumexp, softmax

__all__ = [
    "attention",
    "avg_pool",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "glu",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "mish",
    "mse_loss",
    "nll_loss",
    "one_hot",
    "relu",
    "relu6",
    "rms_norm",
    "rotary_embedding",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softsign",
    "tanh",
]
