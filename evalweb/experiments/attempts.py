"""One attempt at a trial: prepare, act, grade. `pipeline` decides what follows."""

import hashlib
import logging
import time
import traceback
from dataclasses import dataclass, field, replace
from functools import partial
from http import HTTPStatus
from pathlib import Path

from evalweb.blobs import store
from evalweb.catalog import contents
from evalweb.catalog.harness_files import unpack_skills
from evalweb.catalog.models import TaskVersion
from evalweb.core import outages, statements
from evalweb.core.storable import storable
from evalweb.experiments import answering
from evalweb.experiments.boundaries import with_probe
from evalweb.experiments.bundling import variables_for
from evalweb.experiments.commands import Surroundings, TaskShell
from evalweb.experiments.conversing import converse
from evalweb.experiments.credentials import redactor_for
from evalweb.experiments.grading import grade
from evalweb.experiments.installing import install_for
from evalweb.experiments.laying import Laying
from evalweb.experiments.models import Attempt, Experiment, Verdict
from evalweb.experiments.preparation import SetupFailed, prepared
from evalweb.experiments.restoring import restored_prompt
from evalweb.experiments.rubrics import grade_rubric
from evalweb.experiments.snapshotting import snapshotted
from evalweb.experiments.steering import Baseline
from evalweb.experiments.subject import agent_of, find_route, permissions_of
from evalweb.experiments.triggering import grade_trigger
from evalweb.jobs import pacing, queue
from evalweb.traces.writer import TraceClosed, TraceWriter
from runners import config, limits
from runners.agents.base import Agent
from runners.agents.turn import Turn
from runners.application import Application, Asking
from runners.bridge.grant import new_token
from runners.events import Emit, Event, Message, ModelCall, Notice
from runners.failures import Code, Failure, InputError, Retry
from runners.prices import Price
from runners.routes import Route, RouteKind
from runners.sandboxes import get_sandbox
from runners.sandboxes.base import SandboxError
from runners.skills import nudged, place_skills
from runners.turns import Scripting, TurnResult, TurnRunner, inside, on_host
from runners.versions import asked_version
from runners.workspace.copies import Workspace
from runners.workspace.shadow import Patch, Shadow

logger = logging.getLogger(__name__)

LOST = Failure(Code.WORKER_LOST, "The process running the trial died, or the machine slept.")


@dataclass
class Ending:
    failure: Failure | None = None
    halted: bool = False
    verdicts: list[Verdict] = field(default_factory=list)


def out_of_time(limit_s: float | None) -> Failure:
    return Failure(Code.TIMEOUT, f"The trial's time limit of {limit_s:g} s, retries included, ran out.")


def limits_of(version: TaskVersion, experiment: Experiment) -> dict[str, float | None]:
    return {
        "timeout_s": version.spec.timeout_s,
        "verifier_timeout_s": version.spec.verifier_timeout_s,
        "trial_timeout_s": experiment.trial_timeout_s,
        "max_turns": experiment.max_turns,
        "output_bytes": limits.OUTPUT_BYTES,
        "events": limits.EVENTS,
        "file_bytes": limits.FILE_BYTES,
        "patch_bytes": limits.PATCH_BYTES,
    }


def _too_large(patch: Patch) -> Failure:
    largest = ", ".join(
        f"{path} ({size / 10**6:,.0f} MB)" for path, size in list(patch.too_large.items())[:3]
    )
    said = f"The changed files hold more than {limits.PATCH_BYTES // 10**6} MB, so nothing was graded."
    return Failure(Code.PATCH_LIMIT, f"{said} Left out of the stored patch: {largest}.")


class AttemptRun:
    def __init__(self, attempt: Attempt, version: TaskVersion, claim: queue.Claim, deadline: float) -> None:
        self._attempt, self._version, self._claim, self._deadline = attempt, version, claim, deadline
        self._experiment = experiment = attempt.trial.experiment
        self._workspace = Workspace(Path(attempt.folder))
        self._turn, self._refused = TurnResult(), False
        self._ending = Ending()
        host = config.environment()
        self._route: Route | None = None
        try:
            self._agent = agent_of(experiment.harness)
            self._route = find_route(experiment.harness, experiment.route_choice, host, self._agent)
            attempt.route = self._route.description
        except InputError as error:  # This worker lacks what the checks found elsewhere.
            self._ending.failure = Failure(Code.AUTH, str(error))
        self._token = new_token() if self._route and self._route.bridged else ""
        self._same: Baseline | None = None
        attempt.limits = limits_of(version, experiment)
        self.redact = redactor_for(version, self._route, host, self._token, experiment.judge_settings)
        self.writer = TraceWriter(attempt.trace, redact=self.redact, actions_only=experiment.actions_only)
        self._around = Surroundings(get_sandbox(experiment.sandbox), host, self.writer.emit, self._checkpoint)

    def run(self) -> Ending:
        try:
            if self._route:
                self._prepare_act_grade(self._route)
        except queue.Halted:
            self._ending.halted = True
        except queue.Lapsed:
            self._ending.failure = LOST
        except (queue.Overtaken, TraceClosed):
            raise queue.Overtaken from None
        except Exception as error:
            if not self._claim.spoiled(error):
                logger.error("%s broke off\n%s", self._attempt, self.redact(traceback.format_exc()))
            self._ending.failure = Failure(Code.WORKER_CRASHED, f"evalweb itself failed: {error!r}")
        if self._ending.failure and self._claim.spoiled():
            self._ending = Ending(replace(LOST, message=self._claim.cut_off))
        return self._ending

    def _checkpoint(self) -> None:
        self._claim.checkpoint()
        self.writer.flush_if_due()
        if self._refused:
            self._refused = False
            outages.if_possible(self._slow_the_others)

    def _heard(self, emit: Emit, event: Event) -> None:
        # An agent waits out a 429 by itself, for minutes, before its attempt ends in one.
        self._refused |= isinstance(event, ModelCall) and event.status == HTTPStatus.TOO_MANY_REQUESTS
        emit(event)

    def _slow_the_others(self) -> None:
        with self._claim.guarded() as batch:
            pacing.slow_down(batch)

    def _time_limit(self) -> float:
        return min(self._version.spec.timeout_s, self._deadline - time.monotonic())

    def _prepare_act_grade(self, route: Route) -> None:
        home = self._experiment.harness.agent_options.home
        if isinstance(agent := self._agent, Application):
            self._ask_and_grade(agent)
            return
        began = time.monotonic()
        try:  # Done already, unless this worker is new to the run.
            install_for(self._experiment, [self._version], self._checkpoint)
        except InputError as error:
            self._fail(Failure(Code.NOT_FOUND, str(error)))
            return
        self._deadline += time.monotonic() - began
        try:
            with prepared(
                self._version,
                self._workspace,
                self._around,
                timeout_s=self._time_limit(),
                program=agent,
                home=Path(home) if home else None,
            ) as (shell, shadow):
                self._attempt.start_commit = (
                    self._version.start_commit or contents.start_template(self._version).commit
                )
                try:
                    self._act(agent, shell, route, shadow)
                finally:
                    self._keep_evidence(patch := Patch() if self._claim.spoiled() else shadow.patch())
                self._fail(self._turn.failure)
                self._grade(patch)
        except (SetupFailed, SandboxError) as failed:
            self._claim.spoiled(failed)
            self._fail(Failure(Code.SETUP_FAILED, str(failed)))

    def _ask_and_grade(self, application: Application) -> None:
        attempt, spec, sandbox = self._attempt, self._version.spec, self._around.sandbox
        attempt.sandbox = {"name": sandbox.name, "isolated": sandbox.isolated}
        self.writer.emit(Message(role="user", text=spec.input_text))
        asking = Asking(
            application, spec.input_json or "", self.writer.emit, self._checkpoint, self._time_limit()
        )
        try:
            self._turn = answering.ask(asking, self._version, self._workspace, self._around)
        except (SetupFailed, OSError, InputError) as failed:
            self._fail(Failure(Code.SETUP_FAILED, str(failed)))
            return
        self._keep_evidence(patch := Patch())
        self._fail(self._turn.failure)
        if not self._turn.failure:
            self._grade(patch)

    def _fail(self, failure: Failure | None) -> None:
        """The first failure stands."""
        at_a_limit = failure and failure.kind in (Code.TIMEOUT, Code.SETUP_FAILED)
        if at_a_limit and time.monotonic() >= self._deadline:
            failure = out_of_time(self._experiment.trial_timeout_s)
        self._ending.failure = self._ending.failure or failure

    def _grade(self, patch: Patch) -> None:
        """The verifier has its say even after a failure, unless that left nothing to judge."""
        earlier = self._ending.failure
        if trigger := self._version.spec.trigger:
            self._ending.failure = grade_trigger(trigger, self._turn.report.skills, earlier)
        elif patch.too_large:
            self._fail(_too_large(patch))
        elif self._turn.exit_code is not None and (
            patch.diff or not earlier or earlier.retry is not Retry.WITH_BACKOFF
        ):
            self._ending.verdicts, failure = grade(
                self._attempt,
                self._version,
                patch.diff,
                self._around,
                self.redact,
                self._same,
                answer=self._turn.report.answer,
            )
            self._fail(failure)
        if self._version.spec.probe or self._attempt.turns:
            self.writer.flush()  # The judge and the probe read the stored trace.
        self._ending.failure = with_probe(self._ending.failure, self._attempt, self._version, self._around)
        if self._ending.verdicts and not self._ending.failure:
            self._fail(grade_rubric(self._attempt, self._version, self._around))

    def _act(self, agent: Agent, shell: TaskShell, route: Route, shadow: Shadow) -> None:
        experiment, trial = self._experiment, self._attempt.trial
        scripting = Scripting()
        if route.kind is RouteKind.SCRIPTED:
            seed = hashlib.sha256(f"{experiment.seed} {trial.task_name} {trial.number}".encode()).digest()
            scripting = Scripting(
                contents.script(self._version), int.from_bytes(seed[:6]), experiment.scripted_pace_s
            )
        harness, workspace = experiment.harness, self._workspace
        options, prompt = harness.agent_options, self._version.instruction
        self._same = Baseline(shell) if self._version.spec.verify_in == "same" else None
        laying = Laying(harness, self._version, shell.box, agent.workspace_skills)
        shadow.leave_out(laying.paths)
        laying.lay(self._checkpoint)
        if skills := unpack_skills(harness, workspace.folder / "harness"):
            shadow.leave_out(place_skills(agent, skills, on_host(shell.box), own_home=bool(options.home)))
            prompt = nudged(prompt, skills) if options.skill_nudge else prompt
        prompt = restored_prompt(experiment, shell.box.root) or prompt
        sandbox, box = self._around.sandbox, shell.box
        permissions = permissions_of(harness, sandbox)
        self._attempt.sandbox = {"name": sandbox.name, "isolated": sandbox.isolated, **box.describe()}
        self._attempt.permissions = options.permission_mode or permissions.name.lower()
        self._attempt.cli_version = asked_version(agent, box, self._checkpoint)
        self._attempt.variables = variables_for(agent, experiment.route_choice, self._around.host)
        turn = Turn(
            prompt,
            inside(box),
            box.start / self._version.spec.cwd,
            harness.model or None,
            options,
            permissions,
            max_turns=experiment.max_turns,
            until_skill=trigger.skill if (trigger := self._version.spec.trigger) else None,
        )
        self.writer.emit(Message(role="user", text=prompt))
        runner = TurnRunner(agent, route, box, self.writer.emit, self._checkpoint, scripting, self._token)
        with snapshotted(runner, self._attempt, shadow, self.writer, self.redact, self._claim) as runner:
            runner, limit_s = replace(runner, emit=partial(self._heard, runner.emit)), self._time_limit()
            converse(runner, turn, self._turn, self._attempt, self._around, self.redact, timeout_s=limit_s)
        if edited := ", ".join(laying.edited()):
            said = f"Changes to the harness's files are no part of the patch: {edited}."
            self.writer.emit(
                Notice(level="warning", text=f"{said} A task can claim them in `own_agent_files`.")
            )
        if self._same:
            laying.take_back()

    def _keep_evidence(self, patch: Patch) -> None:
        attempt, report = self._attempt, self._turn.report
        usage, price = self._turn.usage, self._experiment.price
        attempt.add_usage(Price(**price).applied_to(usage) if usage and price else usage)
        attempt.loaded_skills = storable(self.redact([name[:200] for name in report.skills.loaded]))
        attempt.denied_calls, attempt.exit_code = report.denied_calls, self._turn.exit_code
        attempt.answered = self._turn.exit_code is not None and not self._turn.failure
        actions_only = self._experiment.actions_only
        attempt.answer = "" if actions_only else storable(self.redact(report.answer))
        for name in ("model", "session_id", "cli_version"):
            reported = storable(self.redact(getattr(report, name)))[:200]
            setattr(attempt, name, reported or getattr(attempt, name))
        if self._claim.spoiled():
            # Its edits may have failed. And nothing may wait for room while this workspace takes it up.
            attempt.answered = False
            raise queue.Lapsed
        for warning in patch.warnings:
            self.writer.emit(Notice(level="warning", text=warning))
        stored = None if actions_only else self.redact.patch(patch.diff)
        attempt.patch = "" if stored is None else store.put(stored)
        attempt.changed_files = storable(self.redact(patch.files))
        attempt.replayable = (
            stored == patch.diff and not patch.too_large and self._version.spec.verify_in == "fresh"
        ) and (self._version.spec.expected is None or attempt.answer == report.answer)
        attempt.replayable &= not self._version.spec.trigger
        self._claim.write(lambda _: statements.save(attempt))
