locals {
  clone           = abspath("${path.module}/..")
  burnish_command = coalesce(var.burnish_command, tolist(["uv", "run", "--project", local.clone, "burnish"]))
  agent_config    = abspath(coalesce(var.agent_config, "${local.clone}/agent/policy/config.json"))
}

# The provider has no prompt resource. `burnish prompt sync` seeds an empty store with the agent's prompt, and creates
# the Vertex AI prompt with its first version if there is none. Running it again changes nothing.
# It uses the operator's application default credentials, not the provider's. It gets `environment`, but not `secrets`.
resource "terraform_data" "prompt" {
  # No local path is among these, so that a plan on another machine is empty.
  triggers_replace = {
    store            = google_storage_bucket.store.name
    region           = var.region
    prompt_storage   = var.prompt_storage
    vertex_prompt_id = var.vertex_prompt_id
  }

  # Burnish itself is the interpreter, and `command` its last argument, so no shell reads any of this.
  provisioner "local-exec" {
    interpreter = concat(local.burnish_command, ["prompt", "sync", "--agent-config"])
    command     = local.agent_config
    environment = local.environment
  }

  depends_on = [google_project_service.api]
}
