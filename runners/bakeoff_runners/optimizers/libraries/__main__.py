"""A library's process."""

import os
import sys
from importlib import import_module

from bakeoff_runners.optimizers.libraries.messages import Brief, End, Pipe


def main() -> None:
    pipe = Pipe(sys.stdin.buffer, os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints is no message.
    brief = pipe.read(Brief)
    try:
        library = import_module(f"{__package__}.{'with_gepa' if brief.algorithm == 'gepa' else 'with_dspy'}")
        pipe.write(End(library.search(brief, pipe)))
    except Exception as error:
        pipe.write(End(f"{type(error).__name__}: {error}", crashed=True))


if __name__ == "__main__":
    main()
