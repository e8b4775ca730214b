"""Which trace, if any, this thread is running."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from thor._tracing.trace import Trace


class _Context(threading.local):
    trace: Trace | None = None
    #: The serial at which the innermost body of a branch or a loop began, if one is being traced.
    body_start = -1
    body_depth = 0
    #: Whether a loop's body is running only to show its dtypes, so that what it computes is thrown away.
    is_rehearsal = False


context = _Context()
