import os
from pathlib import Path


def note_lateness(**_):
    Path(os.environ["FOLDER_OF_TEST"], "late").touch()
