"""`python -m millpond`."""

import sys

from millpond.cli import main

sys.exit(main())
