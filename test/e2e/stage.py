"""For test/bench/proxy.py, until that imports these from the harness."""

from harness.http1 import message
from harness.stage import Stage

__all__ = ["Stage", "message"]
