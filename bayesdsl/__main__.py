import sys

from bayesdsl.cli import main

sys.exit(main())
