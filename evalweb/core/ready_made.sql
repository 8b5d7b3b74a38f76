-- Generated from the migrations by `make schema`.
CREATE TABLE "django_migrations" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app" varchar(255) NOT NULL, "name" varchar(255) NOT NULL, "applied" datetime NOT NULL);
CREATE TABLE "django_content_type" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_label" varchar(100) NOT NULL, "model" varchar(100) NOT NULL);
CREATE TABLE "auth_group_permissions" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "group_id" integer NOT NULL REFERENCES "auth_group" ("id") DEFERRABLE INITIALLY DEFERRED, "permission_id" integer NOT NULL REFERENCES "auth_permission" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "auth_permission" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "content_type_id" integer NOT NULL REFERENCES "django_content_type" ("id") DEFERRABLE INITIALLY DEFERRED, "codename" varchar(100) NOT NULL, "name" varchar(255) NOT NULL);
CREATE TABLE "auth_group" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(150) NOT NULL UNIQUE);
CREATE TABLE "accounts_user_groups" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_id" bigint NOT NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED, "group_id" integer NOT NULL REFERENCES "auth_group" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "accounts_user_user_permissions" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_id" bigint NOT NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED, "permission_id" integer NOT NULL REFERENCES "auth_permission" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "accounts_token" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(200) NOT NULL, "digest" varchar(64) NOT NULL UNIQUE, "created_at" datetime NOT NULL, "user_id" bigint NOT NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED, "last_used_at" datetime NULL, "revoked_at" datetime NULL);
CREATE TABLE "accounts_signinattempt" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name_digest" varchar(64) NOT NULL, "address" varchar(64) NOT NULL, "at" datetime NOT NULL);
CREATE TABLE "accounts_user" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "password" varchar(128) NOT NULL, "last_login" datetime NULL, "is_superuser" bool NOT NULL, "username" varchar(150) NOT NULL UNIQUE, "first_name" varchar(150) NOT NULL, "last_name" varchar(150) NOT NULL, "email" varchar(254) NOT NULL, "is_staff" bool NOT NULL, "is_active" bool NOT NULL, "date_joined" datetime NOT NULL, "may_launch" bool NOT NULL, "role" varchar(10) NOT NULL, "oidc_identity" text NOT NULL, "session_epoch" integer unsigned NOT NULL CHECK ("session_epoch" >= 0));
CREATE TABLE "accounts_invitation" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "digest" varchar(64) NOT NULL UNIQUE, "note" varchar(200) NOT NULL, "role" varchar(10) NOT NULL, "may_launch" bool NOT NULL, "expires_at" datetime NOT NULL, "created_by_id" bigint NOT NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED, "user_id" bigint NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "accounts_teamkey" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" text NOT NULL);
CREATE TABLE "traces_trace" ("id" varchar(32) NOT NULL PRIMARY KEY, "agent" varchar(200) NOT NULL, "last_seq" integer unsigned NOT NULL CHECK ("last_seq" >= 0), "step_count" integer unsigned NOT NULL CHECK ("step_count" >= 0), "activity" varchar(200) NOT NULL, "source_key" varchar(64) NOT NULL, "source" text NOT NULL CHECK ((JSON_VALID("source") OR "source" IS NULL)), "created_at" datetime NOT NULL, "ended_at" datetime NULL, "private_to_id" bigint NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED, "purged_at" datetime NULL, "pruned_at" datetime NULL);
CREATE TABLE "traces_event" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "seq" integer unsigned NOT NULL CHECK ("seq" >= 0), "step" integer unsigned NULL CHECK ("step" >= 0), "kind" varchar(32) NOT NULL, "at" real NOT NULL, "mark" varchar(16) NOT NULL, "data" text NOT NULL CHECK ((JSON_VALID("data") OR "data" IS NULL)), "blob" varchar(64) NOT NULL, "trace_id" varchar(32) NOT NULL REFERENCES "traces_trace" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_event_per_seq" UNIQUE ("trace_id", "seq"));
CREATE TABLE "traces_passage" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "text" text NOT NULL, "event_id" bigint NOT NULL REFERENCES "traces_event" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE VIRTUAL TABLE traces_words USING fts5(text, content=traces_passage, content_rowid=id, tokenize=ascii, columnsize=0);
CREATE TABLE "authoring_seensource" ("name_digest" varchar(64) NOT NULL PRIMARY KEY, "stamp" varchar(200) NOT NULL);
CREATE TABLE "authoring_session" ("id" varchar(32) NOT NULL PRIMARY KEY, "flagged" bool NOT NULL, "agent" varchar(40) NOT NULL, "model" varchar(200) NOT NULL, "agent_session_id" varchar(200) NOT NULL, "source_file" text NOT NULL, "cwd" text NOT NULL, "repository" text NOT NULL, "branch" text NOT NULL, "commit" varchar(64) NOT NULL, "started_clean" bool NULL, "started_at" datetime NOT NULL, "ended_at" datetime NOT NULL, "first_prompt" text NOT NULL, "turns" integer unsigned NOT NULL CHECK ("turns" >= 0), "edits" integer unsigned NOT NULL CHECK ("edits" >= 0), "test_command" text NOT NULL, "tests_red" bool NOT NULL, "interruptions" integer unsigned NOT NULL CHECK ("interruptions" >= 0), "corrections" integer unsigned NOT NULL CHECK ("corrections" >= 0), "owner_id" bigint NOT NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED, "trace_id" varchar(32) NOT NULL UNIQUE REFERENCES "traces_trace" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "catalog_harness" ("digest" varchar(64) NOT NULL PRIMARY KEY, "agent" varchar(200) NOT NULL, "model" varchar(200) NOT NULL, "options" text NOT NULL CHECK ((JSON_VALID("options") OR "options" IS NULL)), "files" varchar(64) NOT NULL, "variables" text NOT NULL CHECK ((JSON_VALID("variables") OR "variables" IS NULL)), "agent_files" text NULL CHECK ((JSON_VALID("agent_files") OR "agent_files" IS NULL)), "created_at" datetime NOT NULL);
CREATE TABLE "catalog_harnessname" ("name" varchar(64) NOT NULL PRIMARY KEY, "harness_id" varchar(64) NOT NULL REFERENCES "catalog_harness" ("digest") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "catalog_project" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(200) NOT NULL UNIQUE);
CREATE TABLE "catalog_solution" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "tree" varchar(64) NOT NULL, "created_at" datetime NOT NULL, "version_id" bigint NOT NULL REFERENCES "catalog_taskversion" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "catalog_suite" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(200) NOT NULL, "settings" text NOT NULL CHECK ((JSON_VALID("settings") OR "settings" IS NULL)), "folder" text NOT NULL, "project_id" bigint NOT NULL REFERENCES "catalog_project" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_suite_per_name" UNIQUE ("project_id", "name"));
CREATE TABLE "catalog_tag" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(210) NOT NULL, "task_id" varchar(32) NOT NULL REFERENCES "catalog_task" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_tag_per_task" UNIQUE ("task_id", "name"));
CREATE TABLE "catalog_taskversion" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "digest" varchar(64) NOT NULL, "problem_digest" varchar(64) NOT NULL, "grading_digest" varchar(64) NOT NULL, "instruction" text NOT NULL, "settings" text NOT NULL CHECK ((JSON_VALID("settings") OR "settings" IS NULL)), "start_tree" varchar(64) NOT NULL, "hidden_tests" varchar(64) NOT NULL, "build_context" varchar(64) NOT NULL, "start_commit" varchar(64) NOT NULL, "created_at" datetime NOT NULL, "task_id" varchar(32) NOT NULL REFERENCES "catalog_task" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_version_per_content" UNIQUE ("task_id", "digest"));
CREATE TABLE "catalog_task" ("id" varchar(32) NOT NULL PRIMARY KEY, "name" varchar(200) NOT NULL, "status" varchar(16) NOT NULL, "work_class" varchar(200) NOT NULL, "folder" text NOT NULL, "origins" text NOT NULL CHECK ((JSON_VALID("origins") OR "origins" IS NULL)), "from_project" bool NOT NULL, "removed" bool NOT NULL, "created_at" datetime NOT NULL, "suite_id" bigint NOT NULL REFERENCES "catalog_suite" ("id") DEFERRABLE INITIALLY DEFERRED, "current_id" bigint NULL REFERENCES "catalog_taskversion" ("id") DEFERRABLE INITIALLY DEFERRED, "own_files" text NOT NULL CHECK ((JSON_VALID("own_files") OR "own_files" IS NULL)), CONSTRAINT "one_task_per_name" UNIQUE ("suite_id", "name"));
CREATE TABLE "catalog_taskedit" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "patch" varchar(64) NOT NULL, "written" bool NOT NULL, "summary" text NOT NULL, "by" varchar(200) NOT NULL, "created_at" datetime NOT NULL, "base_id" bigint NOT NULL REFERENCES "catalog_taskversion" ("id") DEFERRABLE INITIALLY DEFERRED, "task_id" varchar(32) NOT NULL REFERENCES "catalog_task" ("id") DEFERRABLE INITIALLY DEFERRED, "version_id" bigint NOT NULL REFERENCES "catalog_taskversion" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "catalog_quarantine" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "reason" text NOT NULL, "until" date NOT NULL, "task_id" varchar(32) NOT NULL UNIQUE REFERENCES "catalog_task" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "experiments_verdict" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "outcome" varchar(16) NOT NULL, "code" varchar(64) NOT NULL, "message" text NOT NULL, "exit_code" integer NULL, "output" varchar(64) NOT NULL, "tests" text NOT NULL CHECK ((JSON_VALID("tests") OR "tests" IS NULL)), "findings" text NOT NULL CHECK ((JSON_VALID("findings") OR "findings" IS NULL)), "duration_s" real NOT NULL, "created_at" datetime NOT NULL, "attempt_id" bigint NOT NULL REFERENCES "experiments_attempt" ("id") DEFERRABLE INITIALLY DEFERRED, "version_id" bigint NOT NULL REFERENCES "catalog_taskversion" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "experiments_trial" ("input_tokens" bigint NULL, "cached_input_tokens" bigint NULL, "cache_write_tokens" bigint NULL, "output_tokens" bigint NULL, "cost_usd" real NULL, "cost_estimated" bool NOT NULL, "calls" integer unsigned NULL CHECK ("calls" >= 0), "denied_calls" integer unsigned NOT NULL CHECK ("denied_calls" >= 0), "id" varchar(32) NOT NULL PRIMARY KEY, "task_name" varchar(200) NOT NULL, "number" integer unsigned NOT NULL CHECK ("number" >= 0), "status" varchar(16) NOT NULL, "outcome" varchar(16) NOT NULL, "code" varchar(64) NOT NULL, "message" text NOT NULL, "revision" integer unsigned NOT NULL CHECK ("revision" >= 0), "attempt_count" integer unsigned NOT NULL CHECK ("attempt_count" >= 0), "retried" text NOT NULL CHECK ((JSON_VALID("retried") OR "retried" IS NULL)), "changed_files" text NOT NULL CHECK ((JSON_VALID("changed_files") OR "changed_files" IS NULL)), "findings" text NOT NULL CHECK ((JSON_VALID("findings") OR "findings" IS NULL)), "duration_s" real NULL, "rewards" text NOT NULL CHECK ((JSON_VALID("rewards") OR "rewards" IS NULL)), "finished_at" datetime NULL, "experiment_id" varchar(32) NOT NULL REFERENCES "experiments_experiment" ("id") DEFERRABLE INITIALLY DEFERRED, "task_id" varchar(32) NULL REFERENCES "catalog_task" ("id") DEFERRABLE INITIALLY DEFERRED, "trace_id" varchar(32) NULL REFERENCES "traces_trace" ("id") DEFERRABLE INITIALLY DEFERRED, "version_id" bigint NULL REFERENCES "catalog_taskversion" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_trial_per_slot" UNIQUE ("experiment_id", "task_name", "number"));
CREATE TABLE "experiments_rerun" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "step" integer unsigned NOT NULL CHECK ("step" >= 0), "hint" text NOT NULL, "patch" varchar(64) NOT NULL, "prompt" varchar(64) NOT NULL, "experiment_id" varchar(32) NOT NULL UNIQUE REFERENCES "experiments_experiment" ("id") DEFERRABLE INITIALLY DEFERRED, "origin_id" bigint NOT NULL REFERENCES "experiments_attempt" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "experiments_stepverdict" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "patch" varchar(64) NOT NULL, "outcome" varchar(16) NOT NULL, "code" varchar(64) NOT NULL, "message" text NOT NULL, "attempt_id" bigint NOT NULL REFERENCES "experiments_attempt" ("id") DEFERRABLE INITIALLY DEFERRED, "batch_id" bigint NOT NULL REFERENCES "jobs_batch" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "experiments_snapshot" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "number" integer unsigned NOT NULL CHECK ("number" >= 0), "step" integer unsigned NOT NULL CHECK ("step" >= 0), "covers" text NOT NULL CHECK ((JSON_VALID("covers") OR "covers" IS NULL)), "exact" bool NOT NULL, "patch" varchar(64) NOT NULL, "step_diff" varchar(64) NOT NULL, "contents" varchar(64) NOT NULL, "files" text NOT NULL CHECK ((JSON_VALID("files") OR "files" IS NULL)), "file_count" integer unsigned NOT NULL CHECK ("file_count" >= 0), "left_out" text NOT NULL CHECK ((JSON_VALID("left_out") OR "left_out" IS NULL)), "flaw" text NOT NULL, "attempt_id" bigint NOT NULL REFERENCES "experiments_attempt" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_snapshot_per_number" UNIQUE ("attempt_id", "number"));
CREATE TABLE "experiments_intervention" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "kind" varchar(16) NOT NULL, "by" varchar(200) NOT NULL, "at" datetime NOT NULL, "trial_id" varchar(32) NOT NULL REFERENCES "experiments_trial" ("id") DEFERRABLE INITIALLY DEFERRED, "outcome" varchar(16) NOT NULL, "why" text NOT NULL);
CREATE TABLE "experiments_review" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "by" varchar(200) NOT NULL, "scores" text NOT NULL CHECK ((JSON_VALID("scores") OR "scores" IS NULL)), "reasons" text NOT NULL CHECK ((JSON_VALID("reasons") OR "reasons" IS NULL)), "disposition" varchar(16) NOT NULL, "note" text NOT NULL, "blind" bool NOT NULL, "at" datetime NOT NULL, "trial_id" varchar(32) NOT NULL REFERENCES "experiments_trial" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "experiments_judgement" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "input_tokens" bigint NULL, "cached_input_tokens" bigint NULL, "cache_write_tokens" bigint NULL, "output_tokens" bigint NULL, "cost_usd" real NULL, "cost_estimated" bool NOT NULL, "calls" integer unsigned NULL CHECK ("calls" >= 0), "denied_calls" integer unsigned NOT NULL CHECK ("denied_calls" >= 0), "purpose" varchar(16) NOT NULL, "outcome" varchar(16) NOT NULL, "problem" text NOT NULL, "ruling" text NOT NULL CHECK ((JSON_VALID("ruling") OR "ruling" IS NULL)), "provider" varchar(200) NOT NULL, "model" varchar(200) NOT NULL, "prompt" varchar(64) NOT NULL, "answer" varchar(64) NOT NULL, "duration_s" real NOT NULL, "created_at" datetime NOT NULL, "attempt_id" bigint NOT NULL REFERENCES "experiments_attempt" ("id") DEFERRABLE INITIALLY DEFERRED, "version_id" bigint NOT NULL REFERENCES "catalog_taskversion" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "experiments_experiment" ("id" varchar(32) NOT NULL PRIMARY KEY, "purpose" varchar(16) NOT NULL, "k" integer unsigned NOT NULL CHECK ("k" >= 0), "status" varchar(16) NOT NULL, "stop_reason" varchar(16) NOT NULL, "stop_message" text NOT NULL, "errors_in_a_row" integer unsigned NOT NULL CHECK ("errors_in_a_row" >= 0), "revision" integer unsigned NOT NULL CHECK ("revision" >= 0), "sandbox" varchar(32) NOT NULL, "retries" integer unsigned NOT NULL CHECK ("retries" >= 0), "stop_after_infra" integer unsigned NOT NULL CHECK ("stop_after_infra" >= 0), "trial_timeout_s" real NULL, "auto_install" bool NOT NULL, "install_timeout_s" real NULL, "keep_workspaces" bool NOT NULL, "actions_only" bool NOT NULL, "seed" bigint NOT NULL, "launch" varchar(32) NOT NULL, "matrix" varchar(32) NOT NULL, "route" varchar(16) NOT NULL, "protocol" varchar(16) NOT NULL, "base_url" text NOT NULL, "scripted_pace_s" real NOT NULL, "branch" varchar(255) NOT NULL, "commit" varchar(64) NOT NULL, "launcher" varchar(200) NOT NULL, "note" text NOT NULL, "archived" bool NOT NULL, "imported_from" varchar(32) NOT NULL, "source_key" varchar(64) NOT NULL, "created_at" datetime NOT NULL, "started_at" datetime NULL, "finished_at" datetime NULL, "batch_id" bigint NOT NULL UNIQUE REFERENCES "jobs_batch" ("id") DEFERRABLE INITIALLY DEFERRED, "harness_id" varchar(64) NOT NULL REFERENCES "catalog_harness" ("digest") DEFERRABLE INITIALLY DEFERRED, "suite_id" bigint NOT NULL REFERENCES "catalog_suite" ("id") DEFERRABLE INITIALLY DEFERRED, "max_cost_usd" real NULL, "max_turns" integer unsigned NULL CHECK ("max_turns" >= 0), "price" text NULL CHECK ((JSON_VALID("price") OR "price" IS NULL)), "quarantined" text NOT NULL CHECK ((JSON_VALID("quarantined") OR "quarantined" IS NULL)), "all_rubrics" bool NOT NULL, "judge" text NULL CHECK ((JSON_VALID("judge") OR "judge" IS NULL)), "unvalidated" text NOT NULL CHECK ((JSON_VALID("unvalidated") OR "unvalidated" IS NULL)));
CREATE TABLE "experiments_attempt" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "input_tokens" bigint NULL, "cached_input_tokens" bigint NULL, "cache_write_tokens" bigint NULL, "output_tokens" bigint NULL, "cost_usd" real NULL, "cost_estimated" bool NOT NULL, "calls" integer unsigned NULL CHECK ("calls" >= 0), "denied_calls" integer unsigned NOT NULL CHECK ("denied_calls" >= 0), "number" integer unsigned NOT NULL CHECK ("number" >= 0), "outcome" varchar(16) NOT NULL, "code" varchar(64) NOT NULL, "message" text NOT NULL, "exit_code" integer NULL, "answered" bool NOT NULL, "answer" text NOT NULL, "patch" varchar(64) NOT NULL, "changed_files" text NOT NULL CHECK ((JSON_VALID("changed_files") OR "changed_files" IS NULL)), "replayable" bool NOT NULL, "route" text NOT NULL, "sandbox" text NOT NULL CHECK ((JSON_VALID("sandbox") OR "sandbox" IS NULL)), "limits" text NOT NULL CHECK ((JSON_VALID("limits") OR "limits" IS NULL)), "variables" text NOT NULL CHECK ((JSON_VALID("variables") OR "variables" IS NULL)), "start_commit" varchar(64) NOT NULL, "permissions" varchar(200) NOT NULL, "model" varchar(200) NOT NULL, "session_id" varchar(200) NOT NULL, "cli_version" varchar(200) NOT NULL, "evalweb_version" varchar(32) NOT NULL, "folder" text NOT NULL, "started_at" datetime NOT NULL, "finished_at" datetime NULL, "trace_id" varchar(32) NOT NULL UNIQUE REFERENCES "traces_trace" ("id") DEFERRABLE INITIALLY DEFERRED, "trial_id" varchar(32) NOT NULL REFERENCES "experiments_trial" ("id") DEFERRABLE INITIALLY DEFERRED, "loaded_skills" text NOT NULL CHECK ((JSON_VALID("loaded_skills") OR "loaded_skills" IS NULL)), "ending" varchar(16) NOT NULL, "turns" integer unsigned NOT NULL CHECK ("turns" >= 0), CONSTRAINT "one_attempt_per_number" UNIQUE ("trial_id", "number"));
CREATE TABLE "experiments_probefinding" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "finding" text NOT NULL CHECK ((JSON_VALID("finding") OR "finding" IS NULL)), "created_at" datetime NOT NULL, "attempt_id" bigint NOT NULL REFERENCES "experiments_attempt" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "experiments_announcement" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "worker" varchar(320) NOT NULL, "lease_until" real NOT NULL, "trial_id" varchar(32) NOT NULL REFERENCES "experiments_trial" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "jobs_needset" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "digest" varchar(64) NOT NULL UNIQUE, "needs" text NOT NULL CHECK ((JSON_VALID("needs") OR "needs" IS NULL)));
CREATE TABLE "jobs_worker" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(320) NOT NULL UNIQUE, "host" varchar(255) NOT NULL, "version" varchar(64) NOT NULL, "places" integer unsigned NOT NULL CHECK ("places" >= 0), "has" text NOT NULL CHECK ((JSON_VALID("has") OR "has" IS NULL)), "lacks" text NOT NULL CHECK ((JSON_VALID("lacks") OR "lacks" IS NULL)), "stopping" bool NOT NULL, "started_at" real NOT NULL, "seen_at" real NOT NULL);
CREATE TABLE "jobs_batch" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "limit" integer unsigned NOT NULL CHECK ("limit" >= 0), "state" varchar(16) NOT NULL, "owner" varchar(320) NOT NULL, "lease_until" real NOT NULL, "paused_until" real DEFAULT 0.0 NOT NULL, "slowed_to" integer unsigned NULL CHECK ("slowed_to" >= 0));
CREATE TABLE "jobs_job" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "kind" varchar(64) NOT NULL, "subject" varchar(64) NOT NULL, "rank" integer NOT NULL, "state" varchar(16) NOT NULL, "claims" integer unsigned NOT NULL CHECK ("claims" >= 0), "worker" varchar(320) NOT NULL, "lease_until" real NOT NULL, "batch_id" bigint NOT NULL REFERENCES "jobs_batch" ("id") DEFERRABLE INITIALLY DEFERRED, "needs_id" bigint NULL REFERENCES "jobs_needset" ("id") DEFERRABLE INITIALLY DEFERRED, "writes" integer unsigned DEFAULT 0 NOT NULL CHECK ("writes" >= 0));
CREATE TABLE "pushing_arrival" ("trace_id" varchar(32) NOT NULL PRIMARY KEY REFERENCES "traces_trace" ("id") DEFERRABLE INITIALLY DEFERRED, "events" integer unsigned NOT NULL CHECK ("events" >= 0), "at" datetime NOT NULL, "user_id" bigint NOT NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "pushing_push" ("experiment_id" varchar(32) NOT NULL PRIMARY KEY REFERENCES "experiments_experiment" ("id") DEFERRABLE INITIALLY DEFERRED, "at" datetime NOT NULL, "fingerprint" text NOT NULL, "their_revision" integer unsigned NOT NULL CHECK ("their_revision" >= 0), "our_revision" integer unsigned NOT NULL CHECK ("our_revision" >= 0), "their_note" text NOT NULL, "their_archived" bool NOT NULL, "led" bool NOT NULL, "by_id" bigint NOT NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "pushing_part" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "parcel" varchar(32) NOT NULL, "start" bigint NOT NULL, "content" BLOB NOT NULL, "at" datetime NOT NULL, "user_id" bigint NOT NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_part_per_start" UNIQUE ("user_id", "parcel", "start"));
CREATE TABLE "pushing_upload" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "digest" text NOT NULL, "public" bool NOT NULL, "user_id" bigint NOT NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_upload_per_user" UNIQUE ("digest", "user_id"));
CREATE TABLE "django_session" ("session_key" varchar(40) NOT NULL PRIMARY KEY, "session_data" text NOT NULL, "expire_date" datetime NOT NULL);
CREATE TABLE "skills_skillrun" ("experiment_id" varchar(32) NOT NULL PRIMARY KEY REFERENCES "experiments_experiment" ("id") DEFERRABLE INITIALLY DEFERRED, "kind" varchar(16) NOT NULL, "skill" varchar(200) NOT NULL, "version" varchar(64) NOT NULL, "description" text NOT NULL, "baseline_id" varchar(32) NULL UNIQUE REFERENCES "experiments_experiment" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "triage_board" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "revision" integer unsigned NOT NULL CHECK ("revision" >= 0));
CREATE TABLE "triage_entry" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "kind" varchar(16) NOT NULL, "by" varchar(200) NOT NULL, "old" varchar(200) NOT NULL, "new" varchar(200) NOT NULL, "text" text NOT NULL, "mentions" text NOT NULL CHECK ((JSON_VALID("mentions") OR "mentions" IS NULL)), "until" date NULL, "step" integer unsigned NULL CHECK ("step" >= 0), "revision" integer unsigned NOT NULL CHECK ("revision" >= 0), "at" datetime NOT NULL, "task_id" varchar(32) NULL REFERENCES "catalog_task" ("id") DEFERRABLE INITIALLY DEFERRED, "trace_id" varchar(32) NULL REFERENCES "traces_trace" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "triage_item" ("task_id" varchar(32) NOT NULL PRIMARY KEY REFERENCES "catalog_task" ("id") DEFERRABLE INITIALLY DEFERRED, "state" varchar(16) NOT NULL, "cause" varchar(16) NOT NULL, "cause_by_person" bool NOT NULL, "since" datetime NULL, "owner_id" bigint NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "triage_notice" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "read" bool NOT NULL, "entry_id" bigint NOT NULL REFERENCES "triage_entry" ("id") DEFERRABLE INITIALLY DEFERRED, "user_id" bigint NOT NULL REFERENCES "accounts_user" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "upkeep_released" ("digest" varchar(64) NOT NULL PRIMARY KEY);
CREATE TABLE "verifiers_inspection" ("id" varchar(32) NOT NULL PRIMARY KEY, "kind" varchar(32) NOT NULL, "options" text NOT NULL CHECK ((JSON_VALID("options") OR "options" IS NULL)), "sandbox" varchar(32) NOT NULL, "status" varchar(16) NOT NULL, "message" text NOT NULL, "summary" text NOT NULL CHECK ((JSON_VALID("summary") OR "summary" IS NULL)), "by" varchar(200) NOT NULL, "created_at" datetime NOT NULL, "finished_at" datetime NULL, "batch_id" bigint NOT NULL UNIQUE REFERENCES "jobs_batch" ("id") DEFERRABLE INITIALLY DEFERRED, "experiment_id" varchar(32) NULL REFERENCES "experiments_experiment" ("id") DEFERRABLE INITIALLY DEFERRED, "task_id" varchar(32) NULL REFERENCES "catalog_task" ("id") DEFERRABLE INITIALLY DEFERRED, "version_id" bigint NULL REFERENCES "catalog_taskversion" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "verifiers_observation" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "label" text NOT NULL, "params" text NOT NULL CHECK ((JSON_VALID("params") OR "params" IS NULL)), "status" varchar(16) NOT NULL, "result" text NOT NULL CHECK ((JSON_VALID("result") OR "result" IS NULL)), "duration_s" real NULL, "attempt_id" bigint NULL REFERENCES "experiments_attempt" ("id") DEFERRABLE INITIALLY DEFERRED, "inspection_id" varchar(32) NOT NULL REFERENCES "verifiers_inspection" ("id") DEFERRABLE INITIALLY DEFERRED, "version_id" bigint NULL REFERENCES "catalog_taskversion" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "verifiers_crosscheckdecision" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "right" varchar(16) NOT NULL, "note" text NOT NULL, "near_miss" varchar(200) NOT NULL, "by" varchar(200) NOT NULL, "at" datetime NOT NULL, "edit_id" bigint NULL REFERENCES "catalog_taskedit" ("id") DEFERRABLE INITIALLY DEFERRED, "observation_id" bigint NOT NULL REFERENCES "verifiers_observation" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "verifiers_promotion" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "names" text NOT NULL CHECK ((JSON_VALID("names") OR "names" IS NULL)), "audit_id" varchar(32) NOT NULL REFERENCES "verifiers_inspection" ("id") DEFERRABLE INITIALLY DEFERRED, "edit_id" bigint NOT NULL UNIQUE REFERENCES "catalog_taskedit" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "verifiers_witness" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(200) NOT NULL, "digest" varchar(64) NOT NULL, "files" text NOT NULL CHECK ((JSON_VALID("files") OR "files" IS NULL)), "command" text NOT NULL, "requirement" text NOT NULL, "removed" bool NOT NULL, "by" varchar(200) NOT NULL, "created_at" datetime NOT NULL, "task_id" varchar(32) NOT NULL REFERENCES "catalog_task" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE UNIQUE INDEX "django_content_type_app_label_model_76bd3d3b_uniq" ON "django_content_type" ("app_label", "model");
CREATE UNIQUE INDEX "auth_group_permissions_group_id_permission_id_0cd325b0_uniq" ON "auth_group_permissions" ("group_id", "permission_id");
CREATE INDEX "auth_group_permissions_group_id_b120cbf9" ON "auth_group_permissions" ("group_id");
CREATE INDEX "auth_group_permissions_permission_id_84c5c92e" ON "auth_group_permissions" ("permission_id");
CREATE UNIQUE INDEX "auth_permission_content_type_id_codename_01ab375a_uniq" ON "auth_permission" ("content_type_id", "codename");
CREATE INDEX "auth_permission_content_type_id_2f476e4b" ON "auth_permission" ("content_type_id");
CREATE UNIQUE INDEX "accounts_user_groups_user_id_group_id_59c0b32f_uniq" ON "accounts_user_groups" ("user_id", "group_id");
CREATE INDEX "accounts_user_groups_user_id_52b62117" ON "accounts_user_groups" ("user_id");
CREATE INDEX "accounts_user_groups_group_id_bd11a704" ON "accounts_user_groups" ("group_id");
CREATE UNIQUE INDEX "accounts_user_user_permissions_user_id_permission_id_2ab516c2_uniq" ON "accounts_user_user_permissions" ("user_id", "permission_id");
CREATE INDEX "accounts_user_user_permissions_user_id_e4f0a161" ON "accounts_user_user_permissions" ("user_id");
CREATE INDEX "accounts_user_user_permissions_permission_id_113bb443" ON "accounts_user_user_permissions" ("permission_id");
CREATE INDEX "accounts_token_user_id_82a3a2c8" ON "accounts_token" ("user_id");
CREATE INDEX "accounts_signinattempt_name_digest_4cbc6866" ON "accounts_signinattempt" ("name_digest");
CREATE INDEX "accounts_signinattempt_address_954c8df0" ON "accounts_signinattempt" ("address");
CREATE INDEX "accounts_signinattempt_at_2d1af862" ON "accounts_signinattempt" ("at");
CREATE UNIQUE INDEX "one_user_an_identity" ON "accounts_user" ("oidc_identity") WHERE NOT ("oidc_identity" = '');
CREATE INDEX "accounts_invitation_created_by_id_e6097355" ON "accounts_invitation" ("created_by_id");
CREATE INDEX "accounts_invitation_user_id_83f45191" ON "accounts_invitation" ("user_id");
CREATE INDEX "traces_trace_source_key_931f9bc4" ON "traces_trace" ("source_key");
CREATE INDEX "event_step" ON "traces_event" ("trace_id", "step", "kind", "seq");
CREATE INDEX "event_mark" ON "traces_event" ("trace_id", "mark", "step") WHERE "mark" > '';
CREATE TRIGGER traces_words_add AFTER INSERT ON traces_passage BEGIN INSERT INTO traces_words(rowid, text) VALUES (new.id, new.text); END;
CREATE TRIGGER traces_words_remove AFTER DELETE ON traces_passage BEGIN INSERT INTO traces_words(traces_words, rowid, text) VALUES ('delete', old.id, old.text); END;
CREATE INDEX "traces_passage_event_id_28385c05" ON "traces_passage" ("event_id");
CREATE INDEX "traces_trace_private_to_id_12fe8107" ON "traces_trace" ("private_to_id");
CREATE INDEX "authoring_session_agent_session_id_d59dfaea" ON "authoring_session" ("agent_session_id");
CREATE INDEX "authoring_session_ended_at_f474b6f8" ON "authoring_session" ("ended_at");
CREATE INDEX "authoring_session_owner_id_9e09f09d" ON "authoring_session" ("owner_id");
CREATE INDEX "catalog_harness_agent_7868c34e" ON "catalog_harness" ("agent");
CREATE INDEX "catalog_harnessname_harness_id_4f0e2874" ON "catalog_harnessname" ("harness_id");
CREATE INDEX "catalog_solution_version_id_499b026a" ON "catalog_solution" ("version_id");
CREATE INDEX "catalog_suite_project_id_c99ad06b" ON "catalog_suite" ("project_id");
CREATE INDEX "catalog_tag_name_c2802f4e" ON "catalog_tag" ("name");
CREATE INDEX "catalog_tag_task_id_39b19db9" ON "catalog_tag" ("task_id");
CREATE INDEX "catalog_taskversion_task_id_e04e776f" ON "catalog_taskversion" ("task_id");
CREATE INDEX "catalog_task_suite_id_6a53221c" ON "catalog_task" ("suite_id");
CREATE INDEX "catalog_task_current_id_4329a9c2" ON "catalog_task" ("current_id");
CREATE INDEX "catalog_taskedit_base_id_b834ace2" ON "catalog_taskedit" ("base_id");
CREATE INDEX "catalog_taskedit_task_id_3a0ec73b" ON "catalog_taskedit" ("task_id");
CREATE INDEX "catalog_taskedit_version_id_ef8fd055" ON "catalog_taskedit" ("version_id");
CREATE INDEX "call_name" ON "traces_event" ((UPPER(SUBSTR(JSON_EXTRACT("data", '$.name'), 1, 200))), "trace_id") WHERE "kind" = 'tool_call';
CREATE INDEX "call_action" ON "traces_event" ((UPPER(SUBSTR(JSON_EXTRACT("data", '$.action'), 1, 200))), "trace_id") WHERE "kind" = 'tool_call';
CREATE INDEX "trace_newest" ON "traces_trace" ("created_at", "id", "agent", "private_to_id", "purged_at");
CREATE INDEX "trace_agents" ON "traces_trace" ("agent", "private_to_id");
CREATE INDEX "experiments_verdict_attempt_id_0937e551" ON "experiments_verdict" ("attempt_id");
CREATE INDEX "experiments_verdict_version_id_b908f4a2" ON "experiments_verdict" ("version_id");
CREATE INDEX "experiments_trial_task_id_91a5bc0c" ON "experiments_trial" ("task_id");
CREATE INDEX "experiments_trial_trace_id_ee0ee61c" ON "experiments_trial" ("trace_id");
CREATE INDEX "experiments_trial_version_id_41b2b8e3" ON "experiments_trial" ("version_id");
CREATE INDEX "trial_changes" ON "experiments_trial" ("experiment_id", "revision");
CREATE INDEX "trial_status" ON "experiments_trial" ("experiment_id", "status");
CREATE INDEX "experiments_rerun_origin_id_0d1328ca" ON "experiments_rerun" ("origin_id");
CREATE INDEX "experiments_stepverdict_outcome_ebc0bb7f" ON "experiments_stepverdict" ("outcome");
CREATE INDEX "experiments_stepverdict_attempt_id_7cc40edb" ON "experiments_stepverdict" ("attempt_id");
CREATE INDEX "experiments_stepverdict_batch_id_d01236dc" ON "experiments_stepverdict" ("batch_id");
CREATE INDEX "experiments_intervention_trial_id_ff4549d1" ON "experiments_intervention" ("trial_id");
CREATE INDEX "experiments_review_trial_id_7d37bfa4" ON "experiments_review" ("trial_id");
CREATE INDEX "experiments_judgement_attempt_id_d0b1b247" ON "experiments_judgement" ("attempt_id");
CREATE INDEX "experiments_judgement_version_id_bf92c0cb" ON "experiments_judgement" ("version_id");
CREATE INDEX "experiments_experiment_status_1b287e71" ON "experiments_experiment" ("status");
CREATE INDEX "experiments_experiment_launch_f88ad77f" ON "experiments_experiment" ("launch");
CREATE INDEX "experiments_experiment_matrix_13a6e3fa" ON "experiments_experiment" ("matrix");
CREATE INDEX "experiments_experiment_source_key_2f5a1444" ON "experiments_experiment" ("source_key");
CREATE INDEX "experiments_experiment_harness_id_36bd85b4" ON "experiments_experiment" ("harness_id");
CREATE INDEX "experiments_experiment_suite_id_3033e248" ON "experiments_experiment" ("suite_id");
CREATE INDEX "experiments_probefinding_attempt_id_1845f07e" ON "experiments_probefinding" ("attempt_id");
CREATE INDEX "experiments_announcement_trial_id_084d1f35" ON "experiments_announcement" ("trial_id");
CREATE INDEX "trial_outcomes" ON "experiments_trial" ("experiment_id", "outcome", "id");
CREATE INDEX "trial_rounds" ON "experiments_trial" ("experiment_id", "number");
CREATE INDEX "verdict_of_version" ON "experiments_verdict" ("attempt_id", "version_id");
CREATE INDEX "attempt_outcomes" ON "experiments_attempt" ("outcome", "trace_id");
CREATE INDEX "trial_newest" ON "experiments_trial" ("version_id", "id", "outcome", "experiment_id");
CREATE INDEX "job_next" ON "jobs_job" ("batch_id", "state", "rank", "id");
CREATE INDEX "job_backlog" ON "jobs_job" ("state", "batch_id", "needs_id");
CREATE INDEX "pushing_arrival_user_id_c9f79a9a" ON "pushing_arrival" ("user_id");
CREATE INDEX "pushing_push_by_id_bd051509" ON "pushing_push" ("by_id");
CREATE INDEX "pushing_upload_user_id_a8be3763" ON "pushing_upload" ("user_id");
CREATE INDEX "django_session_expire_date_a5c62663" ON "django_session" ("expire_date");
CREATE INDEX "skills_skillrun_skill_dcf45713" ON "skills_skillrun" ("skill");
CREATE INDEX "triage_entry_task_id_989e6d91" ON "triage_entry" ("task_id");
CREATE INDEX "triage_entry_trace_id_90d81b47" ON "triage_entry" ("trace_id");
CREATE INDEX "triage_item_owner_id_5d5f01c6" ON "triage_item" ("owner_id");
CREATE INDEX "triage_notice_entry_id_709f8ac1" ON "triage_notice" ("entry_id");
CREATE INDEX "unread_notices" ON "triage_notice" ("user_id", "read");
CREATE INDEX "verifiers_inspection_status_e5c434ac" ON "verifiers_inspection" ("status");
CREATE INDEX "verifiers_inspection_experiment_id_7058c051" ON "verifiers_inspection" ("experiment_id");
CREATE INDEX "verifiers_inspection_task_id_1015e993" ON "verifiers_inspection" ("task_id");
CREATE INDEX "verifiers_inspection_version_id_11052456" ON "verifiers_inspection" ("version_id");
CREATE INDEX "verifiers_observation_attempt_id_dc4c2720" ON "verifiers_observation" ("attempt_id");
CREATE INDEX "verifiers_observation_inspection_id_bb31ef4f" ON "verifiers_observation" ("inspection_id");
CREATE INDEX "verifiers_observation_version_id_c6071ad1" ON "verifiers_observation" ("version_id");
CREATE INDEX "verifiers_crosscheckdecision_edit_id_3fc726dd" ON "verifiers_crosscheckdecision" ("edit_id");
CREATE INDEX "verifiers_crosscheckdecision_observation_id_81fde8d8" ON "verifiers_crosscheckdecision" ("observation_id");
CREATE INDEX "verifiers_promotion_audit_id_bebcb634" ON "verifiers_promotion" ("audit_id");
CREATE INDEX "verifiers_witness_task_id_84119ae0" ON "verifiers_witness" ("task_id");
INSERT INTO django_migrations (app, name, applied) VALUES
('contenttypes', '0001_initial', CURRENT_TIMESTAMP),
('contenttypes', '0002_remove_content_type_name', CURRENT_TIMESTAMP),
('auth', '0001_initial', CURRENT_TIMESTAMP),
('auth', '0002_alter_permission_name_max_length', CURRENT_TIMESTAMP),
('auth', '0003_alter_user_email_max_length', CURRENT_TIMESTAMP),
('auth', '0004_alter_user_username_opts', CURRENT_TIMESTAMP),
('auth', '0005_alter_user_last_login_null', CURRENT_TIMESTAMP),
('auth', '0006_require_contenttypes_0002', CURRENT_TIMESTAMP),
('auth', '0007_alter_validators_add_error_messages', CURRENT_TIMESTAMP),
('auth', '0008_alter_user_username_max_length', CURRENT_TIMESTAMP),
('auth', '0009_alter_user_last_name_max_length', CURRENT_TIMESTAMP),
('auth', '0010_alter_group_name_max_length', CURRENT_TIMESTAMP),
('auth', '0011_update_proxy_permissions', CURRENT_TIMESTAMP),
('auth', '0012_alter_user_first_name_max_length', CURRENT_TIMESTAMP),
('accounts', '0001_initial', CURRENT_TIMESTAMP),
('accounts', '0002_roles', CURRENT_TIMESTAMP),
('accounts', '0003_invitations', CURRENT_TIMESTAMP),
('accounts', '0004_team_key', CURRENT_TIMESTAMP),
('traces', '0001_initial', CURRENT_TIMESTAMP),
('traces', '0002_search', CURRENT_TIMESTAMP),
('traces', '0003_privacy', CURRENT_TIMESTAMP),
('authoring', '0001_initial', CURRENT_TIMESTAMP),
('catalog', '0001_initial', CURRENT_TIMESTAMP),
('catalog', '0002_task_edits', CURRENT_TIMESTAMP),
('catalog', '0003_quarantine', CURRENT_TIMESTAMP),
('traces', '0004_pruned', CURRENT_TIMESTAMP),
('traces', '0005_page_indexes', CURRENT_TIMESTAMP),
('jobs', '0001_initial', CURRENT_TIMESTAMP),
('experiments', '0001_initial', CURRENT_TIMESTAMP),
('experiments', '0002_reviews', CURRENT_TIMESTAMP),
('experiments', '0003_budget_and_turns', CURRENT_TIMESTAMP),
('experiments', '0004_quarantined', CURRENT_TIMESTAMP),
('experiments', '0005_judgements', CURRENT_TIMESTAMP),
('experiments', '0006_unvalidated', CURRENT_TIMESTAMP),
('experiments', '0007_loaded_skills', CURRENT_TIMESTAMP),
('experiments', '0008_conversations', CURRENT_TIMESTAMP),
('experiments', '0009_announcements', CURRENT_TIMESTAMP),
('experiments', '0010_page_indexes', CURRENT_TIMESTAMP),
('experiments', '0011_newest_and_outcomes', CURRENT_TIMESTAMP),
('jobs', '0002_workers_and_needs', CURRENT_TIMESTAMP),
('jobs', '0003_job_writes', CURRENT_TIMESTAMP),
('pushing', '0001_initial', CURRENT_TIMESTAMP),
('sessions', '0001_initial', CURRENT_TIMESTAMP),
('skills', '0001_initial', CURRENT_TIMESTAMP),
('triage', '0001_board', CURRENT_TIMESTAMP),
('upkeep', '0001_released', CURRENT_TIMESTAMP),
('verifiers', '0001_initial', CURRENT_TIMESTAMP),
('verifiers', '0002_crosscheck_decisions', CURRENT_TIMESTAMP),
('verifiers', '0003_witnesses', CURRENT_TIMESTAMP);
