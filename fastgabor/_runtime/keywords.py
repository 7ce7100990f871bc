"""Lets a function's parameter be given under a second name."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast


def aliases[F: Callable[..., Any]](**names: str) -> Callable[[F], F]:
    """A decorator. With ``aliases(old="new")``, the keyword `old` is passed on as `new`."""

    def decorate(function: F) -> F:
        @wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            if not options:
                return function(*arguments)
            renamed = {names[name]: options.pop(name) for name in names if name in options}
            return function(*arguments, **options, **renamed)

        return cast(F, call)

    return decorate


#: For the methods that scikit-learn calls. Their signatures must say `X` and `y`, as it takes
#: any other name for metadata.
images_and_labels = aliases(images="X", labels="y")
