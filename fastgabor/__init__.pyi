from ._runtime.errors import FastGaborError as FastGaborError
