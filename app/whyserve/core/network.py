"""What the network methods need of a model."""

from typing import Any

Network = Any
Gates = Any
