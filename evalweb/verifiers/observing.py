"""The job that makes one observation."""

import logging
import time
import traceback

from django.utils.module_loading import import_string

from evalweb.core.storable import storable
from evalweb.experiments.commands import Surroundings
from evalweb.experiments.credentials import redactor_for, redactor_of_machine
from evalweb.jobs import queue
from evalweb.jobs.models import Batch
from evalweb.verifiers import inspections
from evalweb.verifiers.kinds import KINDS
from evalweb.verifiers.models import Observation
from runners import config
from runners.failures import Code, Failure, InputError
from runners.sandboxes import get_sandbox
from runners.sandboxes.base import SandboxError

logger = logging.getLogger(__name__)


def run_observation_job(claim: queue.Claim) -> None:
    rows = Observation.objects.filter(pk=claim.job.subject)
    claim.write(lambda _: rows.update(status=Observation.Status.RUNNING))
    row, host, started = (
        rows.select_related("inspection", "version").get(),
        config.environment(),
        time.monotonic(),
    )
    redact = redactor_for(row.version, None, host) if row.version else redactor_of_machine()
    status = Observation.Status.ERROR
    try:
        around = Surroundings(get_sandbox(row.inspection.sandbox), host, lambda event: None, claim.checkpoint)
        result = import_string(KINDS[row.inspection.kind].observe)(row, around, redact)
        status = Observation.Status.DONE
    except (queue.Halted, queue.Lapsed):
        claim.write(lambda _: inspections.lose(claim.job))
        return
    except (InputError, SandboxError) as error:
        if claim.spoiled(error):
            raise
        result = inspections.failure_result(Failure(Code.SETUP_FAILED, str(error)))
    except Exception as error:
        if claim.spoiled(error):
            raise
        hide = redactor_of_machine()
        logger.error("%s broke off\n%s", row, hide(redact(traceback.format_exc())))
        said = hide(f"evalweb itself failed: {error!r}")
        result = inspections.failure_result(Failure(Code.WORKER_CRASHED, said))
    result = storable(redact(result))
    duration_s = time.monotonic() - started

    def end(_: Batch) -> None:
        claim.finish()
        inspections.settle(claim.job, status, result, duration_s)

    claim.write(end)
