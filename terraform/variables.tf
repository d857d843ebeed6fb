# Where it runs

variable "project_id" {
  description = "The Google Cloud project."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{4,28}[a-z0-9]$", var.project_id))
    error_message = "Give the project's id, such as my-project-123, not its name or number."
  }
}

variable "region" {
  description = "The region of the functions, the workflow, the buckets and the Vertex AI prompt."
  type        = string
  default     = "us-central1"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z]+-[a-z]+[0-9]+$", var.region))
    error_message = "Give a region, such as us-central1, not a zone or a multi-region."
  }
}

variable "model_location" {
  description = "Where Vertex AI's models process the conversations: us, eu, global or a region. By default, the region."
  type        = string
  default     = null

  validation {
    condition     = var.model_location == null || can(regex("^(global|us|eu|[a-z]+-[a-z]+[0-9]+)$", var.model_location))
    error_message = "Use us, eu, global or a region."
  }

  validation {
    condition     = var.model_location == null || !contains(keys(var.environment), "GOOGLE_CLOUD_LOCATION")
    error_message = "environment sets GOOGLE_CLOUD_LOCATION, which is the same setting. Keep one."
  }
}

variable "suffix" {
  description = "Ends every name, so that one project can hold a deployment for each agent."
  type        = string
  default     = ""
  nullable    = false

  validation {
    # A service account's id has at most 30 characters.
    condition     = can(regex("^[a-z0-9]{0,12}$", var.suffix))
    error_message = "Use at most 12 lower-case letters and digits."
  }
}

variable "labels" {
  description = "Labels for every resource that takes them."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition = alltrue([
      for key, value in var.labels : can(regex("^[a-z][a-z0-9_-]{0,62}$", key)) && can(regex("^[a-z0-9_-]{0,63}$", value))
    ])
    error_message = "Use at most 63 lower-case letters, digits, _ and -, and start each key with a letter."
  }
}

# The agent

variable "agent_config" {
  description = "The agent's config.json. Its prompt becomes the first version. By default, the policy example's."
  type        = string
  default     = null

  validation {
    condition     = var.agent_config == null ? true : try(fileexists(var.agent_config), false)
    error_message = "No such file. Give the path of the agent's config.json, absolute or relative to the folder that Terraform runs in."
  }
}

variable "agent_members" {
  description = "The identities of the deployed agent. They may read the prompts, and append events and signals."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition = alltrue([
      for member in var.agent_members :
      can(regex("^((serviceAccount|user|group):[^@\\s]+@[^@\\s]+|principal(Set)?://\\S+)$", member))
      && !startswith(member, "principalSet://goog/public")
    ])
    error_message = "Write each member as serviceAccount:EMAIL, user:EMAIL, group:EMAIL, principal://... or principalSet://.... Public members and whole domains are refused."
  }
}

variable "burnish_command" {
  description = "The program and arguments that start Burnish on this machine. By default, `uv run` in this clone."
  type        = list(string)
  default     = null

  validation {
    condition     = var.burnish_command == null ? true : try(var.burnish_command[0] != "", false)
    error_message = "Give a program and its arguments, such as [\"burnish\"]."
  }
}

variable "prompt_storage" {
  description = "vertex publishes each version to the Vertex AI Prompt Registry too. python_file keeps it in the store only."
  type        = string
  default     = "vertex"
  nullable    = false

  validation {
    condition     = contains(["vertex", "python_file"], var.prompt_storage)
    error_message = "Use vertex or python_file."
  }
}

variable "vertex_prompt_id" {
  description = "A prompt that the Prompt Registry already holds, in this project and region. By default, one is created."
  type        = string
  default     = null

  validation {
    condition     = var.vertex_prompt_id == null || can(regex("^[0-9]+$", var.vertex_prompt_id))
    error_message = "Give the prompt's numeric id, which is the last part of its resource name."
  }

  validation {
    condition     = var.vertex_prompt_id == null || var.prompt_storage == "vertex"
    error_message = "A Vertex AI prompt needs prompt_storage = \"vertex\"."
  }
}

variable "environment" {
  description = "More environment variables for every function. They show in the state and the console: use `secrets` for keys."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for name in keys(var.environment) : can(regex("^[A-Za-z_][A-Za-z0-9_]*$", name))])
    error_message = "A variable's name holds letters, digits and _, and does not start with a digit."
  }

  validation {
    condition     = !anytrue([for name in keys(var.environment) : can(regex(local.reserved_variables, name))])
    error_message = "This module or Cloud Run sets one of these variables. Use the module's own variable for it."
  }

  validation {
    condition     = alltrue([for value in values(var.environment) : try(!strcontains(value, "$${"), false)])
    error_message = "A value cannot be null or hold $${, which the reader of the env output would expand."
  }
}

variable "secrets" {
  description = "Environment variable => existing secret, as NAME or projects/PROJECT/secrets/NAME[/versions/VERSION]."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition = alltrue([
      for name in keys(var.secrets) : can(regex("^[A-Za-z_][A-Za-z0-9_]*$", name)) && !can(regex(local.reserved_variables, name))
    ])
    error_message = "Each key is an environment variable's name, and not one that this module or Cloud Run sets."
  }

  validation {
    condition     = alltrue([for secret in values(var.secrets) : can(regex(local.secret_pattern, secret))])
    error_message = "Name each secret as NAME or projects/PROJECT/secrets/NAME[/versions/VERSION]. Do not give its value."
  }

  validation {
    condition     = length(setintersection(keys(var.secrets), keys(var.environment))) == 0
    error_message = "A variable is in both secrets and environment. Keep one."
  }
}

# Data

variable "create_dataset" {
  description = "False uses a dataset that exists in this project."
  type        = bool
  default     = true
  nullable    = false
}

variable "create_events_table" {
  description = "False uses an events table that exists in the dataset."
  type        = bool
  default     = true
  nullable    = false

  validation {
    condition     = var.create_events_table || !var.create_dataset
    error_message = "An existing table is in an existing dataset. Set create_dataset = false too."
  }
}

variable "dataset_id" {
  description = "The BigQuery dataset. By default agent_logs, with the suffix if it is created here."
  type        = string
  default     = null

  validation {
    condition     = var.dataset_id == null || can(regex("^\\w+$", var.dataset_id))
    error_message = "Give the dataset's id alone, without the project: letters, digits and _."
  }
}

variable "dataset_location" {
  description = "The location of a dataset that is created here. By default, the region."
  type        = string
  default     = null

  validation {
    condition     = var.dataset_location == null || can(regex("^(US|EU|[a-z]+-[a-z]+[0-9]+)$", var.dataset_location))
    error_message = "Use US, EU or a region."
  }
}

variable "table_id" {
  description = "The events table. By default agent_events, with the suffix if it is created here."
  type        = string
  default     = null

  validation {
    condition     = var.table_id == null || can(regex("^[\\w-]+$", var.table_id))
    error_message = "Give the table's id alone, without the dataset: letters, digits, _ and -."
  }
}

variable "signals_table" {
  description = "An existing table of feedback and outcomes, as PROJECT.DATASET.TABLE. By default, one is created."
  type        = string
  default     = null

  validation {
    condition     = var.signals_table == null || can(regex("^[a-z][a-z0-9-]+\\.\\w+\\.[\\w-]+$", var.signals_table))
    error_message = "Name the table as PROJECT.DATASET.TABLE."
  }
}

variable "bucket_prefix" {
  description = "Starts the names of the two buckets, which must be unique in the world. By default, the project's id."
  type        = string
  default     = null

  validation {
    condition     = var.bucket_prefix == null || can(regex("^[a-z0-9][a-z0-9-]{0,34}$", var.bucket_prefix))
    error_message = "Use at most 35 lower-case letters, digits and -, and do not start with -."
  }
}

variable "delete_data_on_destroy" {
  description = "True lets destroy delete the store, and the dataset and tables that were created here. Apply it first."
  type        = bool
  default     = false
  nullable    = false
}

variable "record_retention_days" {
  description = "After how many days a cycle's sessions and verdicts are deleted from the store. By default, never."
  type        = number
  default     = null

  validation {
    condition     = var.record_retention_days == null ? true : floor(var.record_retention_days) == var.record_retention_days && var.record_retention_days >= 7 && var.record_retention_days * 24 > var.lookback_hours
    error_message = "Use a whole number of days, at least 7 and longer than lookback_hours."
  }
}

variable "events_retention_days" {
  description = "After how many days the events table's partitions are deleted. By default, never."
  type        = number
  default     = null

  validation {
    condition     = var.events_retention_days == null ? true : floor(var.events_retention_days) == var.events_retention_days && var.events_retention_days * 24 > var.lookback_hours
    error_message = "Use a whole number of days, longer than lookback_hours."
  }

  validation {
    condition     = var.events_retention_days == null || var.create_events_table
    error_message = "This module changes no table that it did not create. Set the expiry on your own table."
  }
}

variable "image_retention_days" {
  description = "After how many days a function's images are deleted, apart from its newest three."
  type        = number
  default     = 30
  nullable    = false

  validation {
    condition     = var.image_retention_days >= 1 && floor(var.image_retention_days) == var.image_retention_days
    error_message = "Use a whole number above 0."
  }
}

# When a cycle starts, and what it may use

variable "schedule" {
  description = "When sessions are counted, as a cron expression in UTC."
  type        = string
  default     = "*/15 * * * *"
  nullable    = false

  validation {
    condition     = can(regex("^([0-9*,/-]+ ){3}[0-9A-Za-z*,/-]+ [0-9A-Za-z*,/-]+$", var.schedule))
    error_message = "Give five cron fields, such as \"*/15 * * * *\"."
  }
}

variable "min_sessions" {
  description = "How many settled, unprocessed sessions start a cycle."
  type        = number
  default     = 80
  nullable    = false

  validation {
    condition     = var.min_sessions >= 1 && floor(var.min_sessions) == var.min_sessions
    error_message = "Use a whole number above 0."
  }
}

variable "cooldown_minutes" {
  description = "The least time between two cycles that the schedule starts."
  type        = number
  default     = 1440
  nullable    = false

  validation {
    condition     = var.cooldown_minutes >= 0
    error_message = "Use 0 or more."
  }
}

variable "settle_minutes" {
  description = "How long a session must be quiet before it is judged."
  type        = number
  default     = 30
  nullable    = false

  validation {
    condition     = var.settle_minutes >= 0
    error_message = "Use 0 or more."
  }
}

variable "lookback_hours" {
  description = "How far back sessions are read."
  type        = number
  default     = 168
  nullable    = false

  validation {
    condition     = var.lookback_hours > 0 && var.lookback_hours * 60 > var.settle_minutes
    error_message = "Look back further than settle_minutes, or no session is ever both recent and settled."
  }
}

variable "max_bytes_billed" {
  description = "BigQuery refuses a query that would bill more bytes than this."
  type        = number
  default     = 107374182400
  nullable    = false

  validation {
    # BigQuery bills at least 10 MiB for each table that a query reads.
    condition     = var.max_bytes_billed >= 20 * 1024 * 1024 && floor(var.max_bytes_billed) == var.max_bytes_billed
    error_message = "Use a whole number of bytes, at least 20971520 (20 MiB)."
  }
}

variable "max_judge_instances" {
  description = "How many batches of sessions are judged at once, each with up to the config's `concurrency` calls. The judge always gets at least two instances."
  type        = number
  default     = 4
  nullable    = false

  validation {
    condition     = contains(range(1, 101), var.max_judge_instances)
    error_message = "Use a whole number from 1 to 100."
  }
}

variable "memory_gib" {
  description = "Function => its memory in GiB, such as { gate = 8 }. By default, what wiring.json gives it."
  type        = map(number)
  default     = {}
  nullable    = false

  validation {
    condition     = length(setsubtract(keys(var.memory_gib), keys(local.functions))) == 0
    error_message = "The functions are ${join(", ", keys(local.functions))}."
  }

  validation {
    condition     = alltrue([for size in values(var.memory_gib) : try(contains(range(1, 33), size), false)])
    error_message = "Use a whole number of GiB from 1 to 32."
  }
}

variable "vpc_connector" {
  description = "An existing Serverless VPC Access connector in the region, through which the functions reach a private network."
  type        = string
  default     = null

  validation {
    condition     = var.vpc_connector == null || can(regex("^projects/[^/]+/locations/${var.region}/connectors/[^/]+$", var.vpc_connector))
    error_message = "Name it as projects/PROJECT/locations/${var.region}/connectors/NAME. It must be in the functions' region."
  }
}

variable "vpc_egress" {
  description = "What goes through vpc_connector: PRIVATE_RANGES_ONLY or ALL_TRAFFIC. With ALL_TRAFFIC, the network must reach Google's APIs."
  type        = string
  default     = "PRIVATE_RANGES_ONLY"
  nullable    = false

  validation {
    condition     = var.vpc_egress == "PRIVATE_RANGES_ONLY" || (var.vpc_egress == "ALL_TRAFFIC" && var.vpc_connector != null)
    error_message = "Use PRIVATE_RANGES_ONLY or ALL_TRAFFIC. ALL_TRAFFIC needs vpc_connector."
  }
}

variable "runtime" {
  description = "The functions' Python runtime. It is read only when a function is created."
  type        = string
  default     = "python313"
  nullable    = false

  validation {
    condition     = can(regex("^python3(1[1-9]|[2-9][0-9])$", var.runtime))
    error_message = "Use python311 or later."
  }
}

variable "notification_channels" {
  description = "The Cloud Monitoring channels that alerts go to. With none, they show only in the console."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition = alltrue([
      for channel in var.notification_channels : can(regex("^projects/[^/]+/notificationChannels/[^/]+$", channel))
    ])
    error_message = "Name each channel as projects/PROJECT/notificationChannels/ID."
  }
}
