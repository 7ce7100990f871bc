"""The library names options as Python does, and the command line shows them as flags."""

import pytest

from fastgabor.cli.flags import with_flags


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("give `no_data=-9999`, or `no_data=`", "give --no-data -9999, or --no-data"),
        ("pass `force=True` or `detector=`", "pass --force or --detect"),
        ('try `label_pattern="^(.+)=x"`', 'try --label-pattern "^(.+)=x"'),
        ("size=3/`a`.png: no such file", "size=3/`a`.png: no such file"),
    ],
)
def test_options_become_flags(message, shown):
    assert with_flags(message) == shown
