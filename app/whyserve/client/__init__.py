"""The Python client. Importing it loads no model library, numba or pandas."""

from whyserve.client.client import Client
from whyserve.presentation.result import Result

__all__ = ["Client", "Result"]
