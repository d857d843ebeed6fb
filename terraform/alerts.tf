locals {
  alert_prefix = "Burnish${var.suffix == "" ? "" : " (${var.suffix})"}"
}

resource "google_monitoring_alert_policy" "dead_letters" {
  project               = var.project_id
  display_name          = "${local.alert_prefix}: dead letters"
  combiner              = "OR"
  severity              = "ERROR"
  notification_channels = var.notification_channels
  user_labels           = local.labels

  conditions {
    display_name = "A message could not be handled"

    condition_threshold {
      filter = join(" AND ", [
        "metric.type = \"pubsub.googleapis.com/subscription/num_undelivered_messages\"",
        "resource.type = \"pubsub_subscription\"",
        "resource.labels.subscription_id = \"${google_pubsub_subscription.dead_letters.name}\"",
      ])
      comparison      = "COMPARISON_GT"
      threshold_value = 0
      duration        = "0s"

      aggregations {
        alignment_period   = "300s"
        per_series_aligner = "ALIGN_MAX"
      }
    }
  }

  documentation {
    mime_type = "text/markdown"
    content   = <<-EOT
      Read the messages with `gcloud pubsub subscriptions pull ${google_pubsub_subscription.dead_letters.name} --project ${var.project_id} --limit 10`.
      Each names the subscription that it came from, and the step of that name logged the cause.
      Pull them with `--auto-ack` to close this alert.
    EOT
  }
}

# Also covers an execution that could reach no function, and so logged nothing.
resource "google_monitoring_alert_policy" "failed_executions" {
  project               = var.project_id
  display_name          = "${local.alert_prefix}: failed workflow execution"
  combiner              = "OR"
  severity              = "ERROR"
  notification_channels = var.notification_channels
  user_labels           = local.labels

  conditions {
    display_name = "An execution failed"

    condition_threshold {
      filter = join(" AND ", [
        "metric.type = \"workflows.googleapis.com/finished_execution_count\"",
        "metric.labels.status = \"FAILED\"",
        "resource.type = \"workflows.googleapis.com/Workflow\"",
        "resource.labels.workflow_id = \"${google_workflows_workflow.cycle.name}\"",
      ])
      comparison      = "COMPARISON_GT"
      threshold_value = 0
      duration        = "0s"

      aggregations {
        alignment_period   = "300s"
        per_series_aligner = "ALIGN_SUM"
      }
    }
  }

  documentation {
    mime_type = "text/markdown"
    content   = <<-EOT
      Find the execution with `gcloud workflows executions list ${google_workflows_workflow.cycle.name} --project ${var.project_id} --location ${var.region}`.
      Its error gives the cause.
    EOT
  }
}

locals {
  tick_job = one([for job in google_cloud_scheduler_job.tick : job.name])

  log_alerts = {
    failed_cycle = {
      title    = "failed cycle"
      severity = "ERROR"
      filter   = "${local.function_logs} AND jsonPayload.event = \"cycle_failed\""
      labels   = {}
      period   = "3600s"
      advice   = "The log entry gives the cause. The cycle's records are under `gs://${google_storage_bucket.store.name}/cycles/`."
    }
    awaits_person = {
      title    = "a candidate waits for you"
      severity = "WARNING"
      filter   = "${local.function_logs} AND jsonPayload.event = \"awaits_person\""
      labels   = { message = "EXTRACT(jsonPayload.message)" }
      period   = "300s"
      advice   = "$${log.extracted_label.message}"
    }
    # From Scheduler's own log and the audit log, since a tick that is killed or refused logs nothing itself. A condition
    # on absence would wait at most 23.5 hours, and only after a first success, so it cannot suit every schedule.
    # This alert notifies once for a pause, and cannot see a stop that Google does not log there, such as a disabled API.
    ticks_stopped = {
      title    = "ticks have stopped"
      severity = "ERROR"
      filter = format("(%s) OR (%s)",
        join(" AND ", [
          "resource.type = \"cloud_scheduler_job\"",
          "resource.labels.location = \"${var.region}\"",
          "resource.labels.job_id = \"${local.tick_job}\"",
          "severity >= ERROR",
        ]),
        join(" AND ", [
          "protoPayload.methodName =~ \"CloudScheduler[.](Pause|Delete)Job$\"",
          "protoPayload.resourceName =~ \"/locations/${var.region}/jobs/${local.tick_job}$\"",
        ]),
      )
      labels = {}
      period = "3600s"
      advice = "A tick failed, or the job `${local.tick_job}` was paused or deleted. No cycle starts and no canary is watched until ticks succeed. Run `make doctor`."
    }
  }
}

# One for each, because a policy on logs can hold no other condition.
resource "google_monitoring_alert_policy" "logged" {
  for_each = local.log_alerts

  project               = var.project_id
  display_name          = "${local.alert_prefix}: ${each.value.title}"
  combiner              = "OR"
  severity              = each.value.severity
  notification_channels = var.notification_channels
  user_labels           = local.labels

  conditions {
    display_name = each.value.title

    condition_matched_log {
      filter           = each.value.filter
      label_extractors = each.value.labels
    }
  }

  alert_strategy {
    auto_close = "86400s"

    notification_rate_limit {
      period = each.value.period
    }
  }

  documentation {
    mime_type = "text/markdown"
    content   = each.value.advice
  }
}
