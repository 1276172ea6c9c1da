# Dagster's own settings for running lakegate for good. Copy this into $DAGSTER_HOME; docs/guides/team.md has the rest.

storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL

# One load uses every core of its machine, or the whole cluster, so more at once gain little.
concurrency:
  runs:
    max_concurrent_runs: 4

run_monitoring:
  enabled: true
  start_timeout_seconds: 300

# A load can always be run again: no file is loaded twice. A refusal would only be refused again.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

sensors:
  use_threads: true
  num_workers: 4

retention:
  schedule:
    purge_after_days: 90
  sensor:
    purge_after_days:
      skipped: 7
      failure: 90
      success: 90

telemetry:
  enabled: false
