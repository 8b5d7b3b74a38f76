"""`harbor_jobs.py REAL_JOB FOLDER STEPS TASKS` writes the jobs `long` and `large` from a real one."""

import json
import sys
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from uuid import uuid4

import viewed


def read(folder):
    return [json.loads((folder / name).read_text()) for name in ("config.json", "result.json")]


def write(folder, **files):
    folder.mkdir()
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def write_job(real, folder, *, tasks, trials):
    config, result = read(real)
    counts = {
        "n_total_trials": tasks * trials,
        "stats": result["stats"] | {"n_completed_trials": tasks * trials},
    }
    write(folder, config=config | {"job_name": folder.name}, result=result | counts | {"id": str(uuid4())})
    config, result = read(next(path for path in real.iterdir() if path.is_dir()))
    for task, trial in product(range(tasks), range(1, trials + 1)):
        named = {"trial_name": f"{viewed.task_name(task)}__{trial}"}
        own = {"id": str(uuid4()), "task_name": viewed.task_name(task), "config": result["config"] | named}
        own["verifier_result"] = {"rewards": {"reward": float(viewed.passes(task, trial))}}
        write(folder / named["trial_name"], config=config | named, result=result | named | own)


def atif_step(number):
    said, command, output = viewed.step(number)
    return {
        "step_id": number,
        "timestamp": datetime.fromtimestamp(1_800_000_000 + number, UTC).isoformat(),
        "source": "agent",
        "message": said,
        "tool_calls": [{"tool_call_id": str(number), "function_name": "bash", "arguments": {"cmd": command}}],
        "observation": {"results": [{"source_call_id": str(number), "content": output}]},
    }


if __name__ == "__main__":
    real, folder, steps, tasks = *map(Path, sys.argv[1:3]), *map(int, sys.argv[3:])
    write_job(real, folder / "large", tasks=tasks, trials=viewed.TRIALS_A_TASK)
    write_job(real, folder / "long", tasks=1, trials=1)
    head = {"schema_version": "ATIF-v1.6", "session_id": "long", "agent": {"name": "nop", "version": "1"}}
    trajectory = head | {"steps": [atif_step(number) for number in range(1, steps + 1)]}
    write(folder / "long" / f"{viewed.task_name(0)}__1" / "agent", trajectory=trajectory)
