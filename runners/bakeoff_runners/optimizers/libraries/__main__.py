"""A library's process."""

import os
import sys
from importlib import import_module

from bakeoff_runners.optimizers.libraries.messages import Brief, End, Pipe


def main() -> None:
    pipe = Pipe(sys.stdin.buffer, os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints is no message.
    try:
        # The import comes first, while the variant as written is still being evaluated.
        library = import_module(f"{__package__}.{'with_gepa' if sys.argv[1] == 'gepa' else 'with_dspy'}")
        pipe.write(End(library.search(pipe.read(Brief), pipe)))
    except Exception as error:
        pipe.write(End(f"{type(error).__name__}: {error}", crashed=True))


if __name__ == "__main__":
    main()
