"""Workers and web processes with folders of their own, on real PostgreSQL, Redis and S3."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.faults.checks import Evidence
from benchmarks.faults.nodes import Database, Node
from benchmarks.faults.stage import LONG_LEASE_S, SHORT_LEASE_S, USUAL_LEASE_S, Stage
from tests.support.services import S3, Postgres, Redis, Service, team_variables

_TRIALS_A_ROUND = 200


def drill(folder: Path, *, seed: int, trials: int | None, short: bool) -> Evidence:
    trials = trials or (15 if short else 1000)
    rounds, kinds = (1, 6) if short else (max(1, trials // _TRIALS_A_ROUND), 7)
    # The limit needs every worker, and leaves a place free with which they could break it.
    workers, places, limit = (2, 2, 3) if short else (3, 3, 7)
    lease_s = LONG_LEASE_S if short else USUAL_LEASE_S
    stage = Stage(folder, seed=seed, trials=trials, limit=limit, faults=rounds * kinds, lease_s=lease_s)
    with Team(stage, places).started(workers) as team:
        follower = stage.launch()
        for _ in range(rounds):
            faults: list[Callable[[], None]] = [
                team.flush_redis,
                team.restart_redis,
                stage.kill_web,
                partial(team.restart, team.postgres, "PostgreSQL", "The database cannot be used"),
            ]
            if not short:
                faults += [
                    partial(team.restart, team.s3, "the blob store", "does not answer"),
                    team.kill_worker,
                    lambda: stage.pause(stage.draw.choice(stage.living("worker"))),
                ]
            stage.draw.shuffle(faults)
            for fault in faults:
                fault()
        if short:
            # Last, since a busy machine could cost a worker with so short a lease any attempt.
            stage.pause(team.kill_worker(SHORT_LEASE_S))
        return stage.finish(follower)


class Team:
    def __init__(self, stage: Stage, places: int) -> None:
        self._stage, self._places = stage, places
        self.postgres = Postgres(stage.folder / "postgres")
        self.redis, self.s3 = Redis(stage.folder / "redis"), S3(stage.folder / "s3")

    @contextmanager
    def started(self, workers: int) -> Iterator["Team"]:
        stage, services = self._stage, (self.postgres, self.redis, self.s3)
        stage.variables = team_variables(*(service.url for service in services))
        stage.database = Database(self.postgres.url)
        with ExitStack() as running:
            for service in services:
                running.callback(service.stop)
            running.callback(stage.clear)
            with ThreadPoolExecutor() as pool:
                starting = [pool.submit(service.start) for service in services]
                starting[0].result()
                first = stage.start("list")
                stage.wait("the tables are made", lambda: first.process.poll() == 0)
                for each in starting:
                    each.result()
            for _ in range(2):
                stage.serve()
            for _ in range(workers):
                self._start_worker()
            yield self

    def kill_worker(self, lease_s: float | None = None) -> Node:
        """Returns the one that takes its place."""
        with self._stage.fault("kill -9 of a worker", survives=False) as (victim, _):
            victim.node.kill()
            return self._start_worker(lease_s)

    def flush_redis(self) -> None:
        with self._stage.fault("Redis is flushed", survives=True):
            self._stage.wait("the workers listen to Redis", self._all_listen)
            self.redis.flush()

    def restart_redis(self) -> None:
        with self._stage.fault("Redis is restarted", survives=True):
            self._stage.wait("the workers listen to Redis", self._all_listen)
            self.redis.restart()
        self._stage.wait("the workers listen to Redis again", self._all_listen)

    def restart(self, service: Service, name: str, complaint: str) -> None:
        """The agent ends while the service is away, so that its work has nowhere to go."""
        stage = self._stage
        with stage.fault(f"{name} is restarted", survives=True) as (victim, _):
            service.stop()
            stage.gate.release(victim)
            stage.wait("the agent has done its work", lambda: stage.gate.is_gone(victim))
            stage.wait(f"{victim.node.name} misses {name}", lambda: complaint in victim.node.log)
            service.start()

    def _start_worker(self, lease_s: float | None = None) -> Node:
        return self._stage.start("worker", "-c", str(self._places), lease_s=lease_s)

    def _all_listen(self) -> bool:
        with self.redis.connect() as client:
            listening = sum(int(each["psub"]) > 0 for each in client.client_list())
        return listening >= len(self._stage.living("worker"))
