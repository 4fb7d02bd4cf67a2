"""Storing the code of a run's plug-ins beside its result."""

import sys
from pathlib import Path

from posbench import records
from posbench.config import plugin_files
from posbench.records import privacy
from posbench.records.base import SOURCE
from posbench.training.job import Job


def store(job: Job) -> None:
    """Each file is named as it is imported: from the config folder, or from Python's path."""
    components = (job.settings.scheme, job.settings.positions, job.settings.task)
    paths = [path for component in components for path in component.source_files()]
    on_path = sorted((Path(entry).resolve() for entry in sys.path), reverse=True)  # deepest first
    texts = {}
    for path in paths:
        roots = [job.config_folder(), *on_path, path.parent]
        root = next(each for each in roots if path.is_relative_to(each))
        texts[path.relative_to(root).as_posix()] = plugin_files.text(path)
    if texts:
        files, withheld = privacy.shareable_files(texts)
        records.write(job.folder, records.Source(run=job.identity, files=files, withheld=withheld))


def renew(job: Job) -> None:
    """Of a finished run. Earlier formats stored no code, or cut what looked like paths from it."""
    stored = records.read_if_whole(job.folder / SOURCE)
    is_whole = stored and stored.format >= 4
    if job.may_train and not is_whole and (job.folder / records.RUN).exists():
        store(job)
