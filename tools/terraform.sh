#!/usr/bin/env bash
# Installs Terraform, its providers and tflint from conda-forge into .tools/terraform, for tests/cloud/test_terraform.py.
exec "$(dirname "$0")/conda.sh" terraform "terraform>=1.11" "terraform-provider-google>=7.33,<8" "terraform-provider-archive>=2.4,<3" tflint
