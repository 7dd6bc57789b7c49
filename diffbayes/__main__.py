"""`python -m diffbayes`."""

import sys

from diffbayes.cli import main

if __name__ == "__main__":
    sys.exit(main())
