"""The page of `millpond builder`. Python works out everything that it shows; the page's script only displays it.

`controls` reads the page's address into a `Setup`, `outline` asks the library what training it would do, `panels`
draws that, and `training` does it.
"""

from millpond.builder.uploads import read_series

__all__ = ["read_series"]
