"""Many recordings, across cores or on a Dask cluster."""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from rtbss.errors import InputError
from rtbss.files.corpus import Take, assign_folders, each_once, find_takes
from rtbss.files.job import Job, Outcome, spare_inputs
from rtbss.files.passes import Progress
from rtbss.files.separating import run_offline
from rtbss.files.settings import Settings
from rtbss.storage.failures import describe, label_of, named
from rtbss.storage.reading import PathLike, as_paths

MOST_DEFAULT_JOBS = 8  # trades the speed of a corpus against memory
CONNECT_SECONDS = 10  # trades patience with a busy scheduler against a quick word on a wrong address

Finished = Generator[tuple[Job, Outcome], None, None]


def separate_many(
    inputs: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    mics: PathLike | Sequence[PathLike] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    save_profile: PathLike | None = None,
    progress: Progress | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
    **settings: Any,
) -> list[Outcome]:
    """Run `separate_file` on every recording. One that fails does not stop the rest; see its `Outcome`.

    Args:
        inputs: Files, and folders to search. The results keep a folder's layout. With `join`, all that is found
            is one recording, in that order.
        mics: One more take as a file per microphone; or folders, each holding the files of one take.
        jobs: Recordings to work on at once. By default one per core, up to 8.
        scheduler: The address of a Dask scheduler, whose workers see the same paths.
        save_profile: As for `separate_file`, if there is only one recording.
        progress: Called, from any thread, with the part of the whole that is done.
        on_outcome: Called as each recording ends.
        settings: See `Settings`.

    Returns:
        An outcome for each recording, in the order found.
    """
    chosen, takes = Settings(**settings), find_takes(as_paths(inputs), as_paths(mics))
    takes = [Take.joined(takes)] if chosen.join and takes else each_once(takes)
    if jobs is not None and (jobs < 1 or scheduler):
        raise InputError("jobs must be 1 or more, and a cluster's own workers decide it for a scheduler")
    if save_profile and len(takes) > 1:
        raise InputError(f"a profile is saved from one recording, and there are {len(takes)}")
    profile_path = Path(save_profile) if save_profile else None
    folders = assign_folders(takes, Path(output))
    everything_read = {Path(os.path.realpath(path)) for take in takes for path in take.paths}
    work = [Job(take, folder, chosen, force, profile_path) for take, folder in zip(takes, folders, strict=True)]
    outcomes: dict[Path, Outcome] = {}
    tally = _Tally(len(work), progress)

    def record(job: Job, outcome: Outcome) -> None:
        outcomes[job.folder] = replace(outcome, inputs=job.take.paths, folder=job.folder)
        tally.update(job, 1.0)
        if on_outcome:
            on_outcome(outcomes[job.folder])

    for job in work:
        try:
            if job.take.problem:
                raise InputError(job.take.problem)
            spare_inputs(job.folder, everything_read)
        except (InputError, OSError) as error:
            record(job, _failure(job, error))
    work = [job for job in work if job.folder not in outcomes]
    with closing(_on_cluster(work, scheduler) if scheduler else _on_cores(work, jobs, tally)) as finished:
        for job, outcome in finished:
            record(job, outcome)
    return [outcomes[folder] for folder in folders]


class _Tally:
    """Adds up the jobs' progress. Once stopped, it ends each job at its next report."""

    def __init__(self, count: int, progress: Progress | None) -> None:
        self.stopped = False
        self._count, self._progress = count, progress
        self._parts: dict[Path, float] = {}
        self._sum = 0.0
        self._lock = threading.Lock()

    def update(self, job: Job, part: float) -> None:
        if self.stopped:
            raise CancelledError
        with self._lock:
            self._sum += part - self._parts.get(job.folder, 0.0)
            self._parts[job.folder] = part
            if self._progress:
                self._progress(min(1.0, self._sum / self._count))


def _on_cores(work: list[Job], jobs: int | None, tally: _Tally) -> Finished:
    # Threads suffice, since kernels and decoders release the GIL, and they load the kernels only once.
    cores = os.cpu_count() or 1
    jobs = min(jobs or min(cores, MOST_DEFAULT_JOBS), len(work))

    def attempt(job: Job) -> tuple[Job, Outcome]:
        threads = None if jobs == 1 else max(1, cores // jobs)
        return job, _attempt(replace(job, threads=threads), lambda part: tally.update(job, part))

    if jobs <= 1:
        yield from map(attempt, work)
        return
    pool = ThreadPoolExecutor(jobs)
    try:
        for future in as_completed([pool.submit(attempt, job) for job in work]):
            yield future.result()
    finally:
        tally.stopped = True
        pool.shutdown(cancel_futures=True)


def _on_cluster(work: list[Job], scheduler: str) -> Finished:
    try:
        import distributed
    except ImportError as error:
        raise InputError('a scheduler needs Dask: pip install "dask[distributed]"') from error
    try:
        distributed.comm.resolve_address(scheduler)  # a client with a malformed address hangs at exit
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler at {scheduler}: {error}") from error
    with client:
        futures = {client.submit(_attempt, _from_anywhere(job), pure=False): job for job in work}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except Exception as error:  # its worker died, or cannot import rtbss
                outcome = _failure(futures[future], error)
            yield futures[future], outcome


def _from_anywhere(job: Job) -> Job:
    take = replace(job.take, paths=tuple(path.absolute() for path in job.take.paths))
    profile = job.save_profile and job.save_profile.absolute()
    return replace(job, take=take, folder=job.folder.absolute(), save_profile=profile, threads=1)


def _attempt(job: Job, progress: Progress | None = None) -> Outcome:
    try:
        return run_offline(job, progress)
    except Exception as error:
        return _failure(job, error)


def _failure(job: Job, error: BaseException) -> Outcome:
    message = named(label_of(job.take.paths), describe(error))
    return Outcome(job.take.paths, job.folder, "failed", error=message)
