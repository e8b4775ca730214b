import sys

from thor._commands import main

sys.exit(main())
