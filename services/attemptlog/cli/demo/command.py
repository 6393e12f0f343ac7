"""The command that shows attemptlog at work."""

import tempfile
from pathlib import Path

from attemptlog.base.errors import AttemptlogError
from attemptlog.base.logging import configure_logging
from attemptlog.base.loop import run_until_signalled
from attemptlog.base.settings import Settings
from attemptlog.cli.app import command
from attemptlog.cli.output import note
from attemptlog.cli.serve import Kafka


@command()
def demo(kafka: Kafka = False) -> None:
    """Show a retry and a running clear, with real processes, on a throwaway stack."""
    note(f"Starting a throwaway stack on {'Kafka and PostgreSQL' if kafka else 'SQLite files'}, with one worker.")
    from attemptlog.cli.demo.stories import show_demo
    from attemptlog.runtime.local import local_servers

    finished = False

    async def show(local: Settings) -> None:
        nonlocal finished
        await show_demo(local)
        finished = True

    with tempfile.TemporaryDirectory(prefix="attemptlog-demo-") as folder:
        # Built without its sources, so that no variable can point the demo at a real deployment.
        settings = Settings.model_construct(data=Path(folder), partitions=2)
        configure_logging(settings, service=False)
        with local_servers(settings, kafka=kafka, progress=note) as local:
            run_until_signalled(show(local))
    if not finished:
        raise AttemptlogError("interrupted")
