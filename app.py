"""Starts the page. This is what a Hugging Face Space runs; it takes the arguments of `quantscope open`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "kernels"))

from views.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "open")
    main()
