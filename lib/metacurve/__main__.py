"""The entry point of ``python -m metacurve``, for when the script is not on ``PATH``."""

from metacurve.cli import main

if __name__ == "__main__":
    main()
