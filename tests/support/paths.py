"""Where the checkout, the real data and the installed command are."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("IDSCTL_DATA", ROOT.parent / "shared" / "data")).absolute()
COMMAND = str(Path(sys.executable).with_name("idsctl"))
