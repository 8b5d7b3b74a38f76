from django.apps import AppConfig


class ExperimentsConfig(AppConfig):
    name = "evalweb.experiments"

    def ready(self) -> None:
        from evalweb.experiments.transitions import CHECK_JOB, STEP_JOB, TRIAL_JOB
        from evalweb.jobs.registry import register_handler, register_sweeper

        register_handler(CHECK_JOB, "evalweb.experiments.checks.run_check_job")
        register_handler(TRIAL_JOB, "evalweb.experiments.pipeline.run_trial_job")
        register_handler(STEP_JOB, "evalweb.experiments.step_verifying.run_step_job")
        register_sweeper("evalweb.experiments.recovery.recover")
        register_sweeper("evalweb.experiments.hooks.announce_forgotten")
        register_sweeper("evalweb.experiments.step_verifying.recover")
