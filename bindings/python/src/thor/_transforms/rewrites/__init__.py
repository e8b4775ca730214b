"""What is done to a graph before reverse mode, so that its gradient is cheaper. Importing this registers them."""

from thor._transforms.registry import REWRITES
from thor._transforms.rewrites.attention import recognize_attention
from thor._transforms.rewrites.shifts import without_cancelled_shifts

REWRITES.extend([recognize_attention, without_cancelled_shifts])
