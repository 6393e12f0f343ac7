"""The program's entry."""

import atexit
import gc


def main() -> None:
    # Imports and batches make many objects and few cycles, so the default threshold collects far too often.
    gc.set_threshold(50_000, 20, 20)
    # Nor is there any use in looking for cycles at the exit.
    atexit.register(gc.freeze)
    from attemptlog import cli

    cli.main()


if __name__ == "__main__":
    main()
