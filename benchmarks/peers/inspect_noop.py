"""Inspect's no-op task: one reply of its mock model, then a shell command in its local sandbox."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.util import sandbox


@scorer(metrics=[accuracy()])
def exit_status():
    async def grade(state, target):
        ran = await sandbox().exec(["bash", "-c", "true"])
        return Score(value=CORRECT if ran.returncode == 0 else INCORRECT)

    return grade


def _done(*_):
    # A reply without usage would make the mock model fetch a tokenizer.
    counted = ModelUsage(input_tokens=3, output_tokens=1, total_tokens=4)
    return ModelOutput.from_content("mockllm", "Done.").model_copy(update={"usage": counted})


@task
def nothing():
    model = get_model("mockllm/model", custom_outputs=_done)
    return Task([Sample("Do nothing.")], scorer=exit_status(), sandbox="local", model=model)
