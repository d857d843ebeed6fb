"""What an error from Google Cloud means for a check, and the command that mends it."""

import re

from google.api_core.exceptions import Forbidden, NotFound
from google.auth.exceptions import DefaultCredentialsError, RefreshError

from burnish.cloud.doctor import Defect, unchecked
from burnish.cloud.settings import Settings
from burnish.core.errors import describe

LOG_IN = "gcloud auth application-default login"
# The role to suggest, by the permission that the error names.
_READER_ROLES = {
    "getIamPolicy": "roles/iam.securityReviewer",
    "storage.objects.get": "roles/storage.objectViewer",
    "aiplatform.endpoints.predict": "roles/aiplatform.user",
    "storage.buckets.get": "roles/storage.bucketViewer",
}


def explain_error(settings: Settings, error: Exception) -> Defect:
    if isinstance(error, DefaultCredentialsError | RefreshError):
        return Defect("They are missing or have expired.", LOG_IN)
    if isinstance(error, NotFound):
        return Defect("It does not exist.")
    if not isinstance(error, Forbidden):
        return unchecked(describe(error))
    if disabled := re.search(r"/apis/api/(\w+\.googleapis\.com)/overview\?project=([\w-]+)", str(error)):
        return unchecked(f"{disabled[1]} is disabled.", f"gcloud services enable {disabled[1]} --project={disabled[2]}")
    role = next((role for sign, role in _READER_ROLES.items() if sign in str(error)), "roles/viewer")
    you = "--member=user:$(gcloud config get account)"
    return unchecked(
        describe(error), f"gcloud projects add-iam-policy-binding {settings.project_id} {you} --role={role}"
    )
