"""Each run's own folder, with its log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from burnish.core.errors import describe
from burnish.core.progress import log
from burnish.core.store import make_untracked_folder


@contextmanager
def run_folder(project_folder: Path) -> Iterator[Path]:
    reports = project_folder / "reports"
    make_untracked_folder(reports)
    at = datetime.now()
    while True:
        folder = reports / f"run_{at:%Y%m%d_%H%M%S}"
        try:
            folder.mkdir()
            break
        except FileExistsError:
            at += timedelta(seconds=1)
    handler = logging.FileHandler(folder / "run.log", encoding="utf-8", errors="replace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    try:
        yield folder
    except BaseException as error:
        log.debug("Stopped: %s", describe(error))
        raise
    finally:
        log.removeHandler(handler)
        handler.close()
