"""The same as `tf1train train`."""

import sys

from tf1train.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
