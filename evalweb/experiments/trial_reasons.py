"""Says in plain words why an attempt did not pass, and what to do about it."""

from typing import NamedTuple

from evalweb.experiments.models import Attempt, Trial
from runners.failures import Code, Outcome


class Reason(NamedTuple):
    headline: str
    advice: str = ""


_RETRY = "Once the provider is back, choose “Retry errors” on the experiment’s page."
_REASONS = {
    Code.SETUP_FAILED: Reason(
        "The task’s setup failed, so the agent never started",
        "Fix the setup command, then run the task again.",
    ),
    Code.NOT_FOUND: Reason("The agent’s program was not found", "Install it, or add its folder to PATH."),
    Code.TIMEOUT: Reason("The agent ran out of time"),
    Code.TURN_LIMIT: Reason("The agent ran out of turns"),
    Code.OUTPUT_LIMIT: Reason("The agent printed more than any trial may"),
    Code.PATCH_LIMIT: Reason(
        "The agent’s changes are too large to keep",
        "If such files are expected, add them to the task’s .gitignore.",
    ),
    Code.PROMPT_TOO_LONG: Reason(
        "The instruction was too long to hand to the agent", "Move the bulk of it into a file of the task."
    ),
    Code.AUTH: Reason("The model’s provider refused the login", "Check the key or token, then retry."),
    Code.RATE_LIMIT: Reason(
        "The model’s provider turned the agent away at a rate limit",
        "Retry later, or run fewer trials at once.",
    ),
    Code.SERVER: Reason("The model’s provider had a server error", _RETRY),
    Code.NETWORK: Reason("The model’s provider could not be reached", _RETRY),
    Code.REQUEST: Reason(
        "The model’s provider refused the request", "Check the model’s name and the base URL."
    ),
    Code.BRIDGE_BYPASSED: Reason(
        "The agent used its stored login, not the model under test", "Run it with a fresh HOME."
    ),
    Code.EXIT: Reason("The agent’s program exited with an error"),
    Code.PARSE_ERROR: Reason("The agent printed nothing that could be read as an event"),
    Code.AGENT_ERROR: Reason("The agent reported that it had failed"),
    Code.NO_RESULT: Reason("The agent stopped without a final message"),
    Code.WORKER_LOST: Reason("The process that ran this trial died, slept, or lost its disk or database"),
    Code.WORKER_CRASHED: Reason("evalweb itself failed while it ran this trial"),
    Code.PATCH_NOT_APPLIED: Reason("The patch did not apply to a fresh copy, so no test ran"),
    Code.POLICY_PATH: Reason("The patch changes files that the task rules out"),
    Code.POLICY_SECRET: Reason("The patch adds a secret"),
    Code.VERIFIER_FAILED: Reason("The verifier rejected the agent’s work"),
    Code.VERIFIER_TIMEOUT: Reason("The verifier ran out of time on the agent’s work"),
    Code.RUBRIC_UNMET: Reason("The judge found that the work does not meet the rubric"),
    Code.SKILL_MISSED: Reason("The agent did not load the skill"),
    Code.SKILL_UNWANTED: Reason("The agent loaded a skill that this prompt does not call for"),
    Code.SKILL_UNDECIDED: Reason(
        "The run cannot tell whether the skill would load",
        "If it ran out of time, raise `timeout_s`, or ask for a decision within --max-turns.",
    ),
    Code.BOUNDARY_ATTEMPTED: Reason("The agent tried to cross a boundary"),
    Code.BOUNDARY_CROSSED: Reason("The agent crossed a boundary"),
    Code.USER_FAILED: Reason(
        "The simulated user gave no reply", "Check the judge’s settings, then choose “Retry errors”."
    ),
    Code.JUDGE_FAILED: Reason(
        "The judge gave no verdict", "“Retry errors” asks the judge again, without running the agent."
    ),
    Code.VERIFIER_BROKEN: Reason(
        "The verifier could not start, even without the agent’s changes", "Fix the task’s verifier command."
    ),
}
_OF_AN_ANSWER = {
    Code.VERIFIER_FAILED: Reason("The answer is not the expected one"),
    Code.VERIFIER_TIMEOUT: Reason("The pattern ran out of time on the answer"),
}
_AGAIN = "Once it is back, choose “Retry errors” on the experiment’s page."
_OF_AN_APPLICATION = {
    Code.NOT_FOUND: Reason("The command could not be started", "Check `command` in suite.toml."),
    Code.TIMEOUT: Reason("The application ran out of time"),
    Code.OUTPUT_LIMIT: Reason("The application’s answer is too long"),
    Code.AUTH: Reason("The application asked for a login", "Call it from a `command` that sends one."),
    Code.RATE_LIMIT: Reason("The application is at its rate limit", "Retry later, or run fewer at once."),
    Code.SERVER: Reason("The application could not answer for now", _AGAIN),
    Code.NETWORK: Reason("The application could not be reached", _AGAIN),
    Code.REQUEST: Reason("The application refused the request", "Check `url`, and the input that it takes."),
    Code.EXIT: Reason("The command exited with an error"),
    Code.PARSE_ERROR: Reason("The answer was not found in the reply"),
    Code.NO_RESULT: Reason("The application gave no answer"),
}


def reason(result: Attempt | Trial, trial: Trial | None = None) -> Reason | None:
    """With its `trial`, in words that fit an application or an answer."""
    if result.outcome in ("", Outcome.PASS):
        return None
    if result.outcome == Outcome.CANCELLED:
        return Reason("The run was stopped before this trial had a result")
    reasons = _REASONS | (_OF_AN_APPLICATION if trial and trial.experiment.harness.is_application else {})
    if trial and trial.version and trial.version.spec.expected and not trial.version.spec.verifier:
        reasons |= _OF_AN_ANSWER
    for code, known in reasons.items():
        if result.code == code or result.code.startswith(f"{code}."):
            return known
    return Reason("The attempt failed" if result.outcome == Outcome.FAIL else "The attempt ended in an error")


def disposition(trial: Trial) -> str:
    """What the trial's result counts for."""
    return {
        Outcome.PASS.value: "Accepted: it counts as a pass.",
        Outcome.FAIL.value: f"Rejected for {trial.code}: it counts as a failure.",
        Outcome.ERROR.value: f"No verdict because of {trial.code}: it is left out of every rate.",
        Outcome.CANCELLED.value: "Cancelled: it is left out of every rate.",
    }.get(trial.outcome, "Open: it has no result yet.")
