"""`inspect_logs.py FOLDER STEPS TASKS` writes long.eval and large.eval.

A real model event repeats the whole conversation. These hold its last message only, which favours Inspect.
"""

import sys
from pathlib import Path

import inspect_ai
import viewed
from inspect_ai import event, log, model, scorer
from inspect_noop import nothing

ASKED = "Do nothing."


def sample(task, trial):
    score = scorer.Score(value=scorer.CORRECT if viewed.passes(task, trial) else scorer.INCORRECT)
    return log.EvalSample(
        id=viewed.task_name(task),
        epoch=trial,
        input=ASKED,
        target="",
        messages=[model.ChatMessageUser(content=ASKED)],
        scores={"exit_status": score},
    )


def add_step(to, number):
    said, command, output = viewed.step(number)
    call, arguments = str(number), {"cmd": command}
    reply = model.ModelOutput.for_tool_call("mockllm", "bash", arguments, tool_call_id=call, content=said)
    settings = {"model": "mockllm", "tools": [], "tool_choice": "auto", "config": model.GenerateConfig()}
    to.events.append(event.ModelEvent(input=[to.messages[-1]], output=reply, **settings))
    to.events.append(event.ToolEvent(id=call, function="bash", arguments=arguments, result=output))
    to.messages.append(reply.message)
    to.messages.append(model.ChatMessageTool(tool_call_id=call, function="bash", content=output))


def write(real, path, samples):
    names = list(dict.fromkeys(each.id for each in samples))
    made = real.model_copy(update={"samples": samples, "reductions": None})
    made.eval.eval_id = made.eval.task_id = path.stem
    made.eval.dataset.sample_ids, made.eval.dataset.samples = names, len(names)
    made.eval.config.epochs = len(samples) // len(names)
    made.results.completed_samples = made.results.total_samples = len(samples)
    log.write_eval_log(made, path)


if __name__ == "__main__":
    folder, steps, tasks = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    [real] = inspect_ai.eval(nothing(), display="none")
    long = sample(0, 1)
    for number in range(1, steps + 1):
        add_step(long, number)
    write(real, folder / "long.eval", [long])
    trials = range(1, viewed.TRIALS_A_TASK + 1)
    write(real, folder / "large.eval", [sample(task, trial) for task in range(tasks) for trial in trials])
