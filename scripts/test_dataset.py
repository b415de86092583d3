"""The same as `tf1train test`."""

import sys

from tf1train.cli.main import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
