output "env" {
  description = "The deployment's settings, as a dotenv file for `burnish --env`. It holds no secret."
  value       = local.dotenv
}

output "environment" {
  description = "The same settings as a map, for the deployed agent's own resource. It leaves the agent's GOOGLE_CLOUD_LOCATION alone, and carries model_location as BURNISH_MODEL_LOCATION."
  value       = local.agent_environment

  # An agent that starts with these can already read its prompt and log.
  depends_on = [terraform_data.prompt, google_storage_bucket_iam_member.agent, google_bigquery_table_iam_member.agent, google_bigquery_table_iam_member.agent_signals]
}

output "store" {
  description = "Where the prompts, the golden set and the cycles' records are."
  value       = local.environment.BURNISH_STORE
}

output "tables" {
  description = "The events, signals, verdicts and cycles tables, as PROJECT.DATASET.TABLE."
  value       = local.table_names
}

output "topics" {
  description = "Each topic's id. Subscribe to prompt-released to hear of new versions."
  value       = { for name, topic in google_pubsub_topic.topic : name => topic.id }
}

output "service_accounts" {
  description = "Each account's email, for granting what the agent's tools need."
  value       = { for name, account in local.accounts : name => account.email }
}

output "run_cycle" {
  description = "The command that starts a cycle by hand."
  value       = "gcloud workflows run ${google_workflows_workflow.cycle.name} --project ${var.project_id} --location ${var.region}"
}

output "agent_config" {
  description = "The agent's config, which `make deploy` bundles."
  value       = local.agent_config
}
