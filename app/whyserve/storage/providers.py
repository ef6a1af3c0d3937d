"""Connect to S3, Google Cloud Storage or Azure, and say why a call failed."""

from __future__ import annotations

import os
import re
from datetime import timedelta
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import obstore

from whyserve.core.errors import InvalidInput, describe_exception, require
from whyserve.storage.base import STORE_DOWN, StoreDown

NO_BUCKET = "NoSuchBucket|ContainerNotFound"

# What obstore's message holds, and what to tell the user. The first match counts.
_CAUSES = {
    "(?i)redirect|AuthorizationHeaderMalformed": "The bucket is in another region. Set AWS_REGION",
    NO_BUCKET: "There is no such bucket",
    "/api/token|/computeMetadata/|/oauth2/": "No credentials are set, or they gave no token",
    "status code: 40[13]": "Check the credentials, and what they may do in the bucket",
    "status code: (5..|429)": "It is failing or overloaded",
    "(?i)certificate": "Its TLS certificate isn't trusted",
    "(?i)timed ?out": "It didn't answer in time. Check the network",
    "(?i)dns error|connect|sending request": "It can't be reached. Check the endpoint",
}
_PROFILE_REFRESH = timedelta(minutes=10)  # botocore renews a key 15 minutes before it expires


def variables() -> str:
    """The variables that choose a store, as text. They may hold secrets."""
    names = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_PROFILE", "GOOGLE_BASE_URL"]
    names += [f"AZURE_STORAGE_{n}" for n in ("ACCOUNT_NAME", "ENDPOINT", "CONNECTION_STRING")]
    return repr([*map(os.environ.get, names)])


@cache
def connect(bucket: str, variables: str, patience: int) -> Any:
    """An obstore client, which waits `patience` seconds from a request's start to its reply."""
    settings: dict[str, Any] = {}
    if bucket.startswith("s3:") and os.environ.get("AWS_PROFILE"):
        settings = {} if os.environ.get("AWS_ACCESS_KEY_ID") else _from_aws_profile()
    elif bucket.startswith("az:") and (text := os.environ.get("AZURE_STORAGE_CONNECTION_STRING")):
        settings = _from_azure_connection_string(text)
    timeouts = {"connect_timeout": "3s", "read_timeout": f"{patience}s", "timeout": "24h"}
    settings["client_options"] = {"allow_http": True, **timeouts}
    retries = 8 if bucket.startswith("gs:") else 3  # Google takes one write a second to each key
    within = timedelta(seconds=patience / 2)
    settings["retry_config"] = {"max_retries": retries, "retry_timeout": within}
    return obstore.store.from_url(bucket, **settings)


def store_down(bucket: str, error: Exception) -> StoreDown:
    """The error to show for one of obstore's, whose own message may hold a signed address."""
    message = re.sub(r"\?\S+", "", str(error))
    status = re.search(r"(?<=status code: )\d+ [A-Za-z ]+|(?<=<Code>)\w+", message)
    cause = next((text for sign, text in _CAUSES.items() if re.search(sign, message)), None)
    return StoreDown(
        f"The object store at {bucket} can't be used{f' ({status[0]})' if status else ''}. "
        f"{cause or 'Check the name of the bucket, the endpoint and the credentials'}.",
        code=STORE_DOWN,
        retry_after=1,
    )


def _from_aws_profile() -> dict[str, Any]:
    """obstore reads no profiles, and would go on as the machine's own identity."""
    boto3 = require("boto3", "cloud")
    from botocore.exceptions import BotoCoreError
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
        settings = {"credential_provider": Boto3CredentialProvider(session, ttl=_PROFILE_REFRESH)}
        endpoint = session.client("s3").meta.endpoint_url
    except (BotoCoreError, ValueError) as error:
        raise InvalidInput(f"AWS_PROFILE can't be used: {describe_exception(error)}") from None
    return settings if ".amazonaws.com" in endpoint else settings | {"endpoint": endpoint}


def _from_azure_connection_string(text: str) -> dict[str, Any]:
    pairs = (part.strip().partition("=") for part in text.split(";"))
    given = {name.lower(): value for name, _, value in pairs}
    if given.get("usedevelopmentstorage", "").lower() == "true":
        return {"use_emulator": True}
    endpoint = given.get("blobendpoint", "")
    account = given.get("accountname") or (urlsplit(endpoint).hostname or "").partition(".")[0]
    if not account:
        raise InvalidInput("AZURE_STORAGE_CONNECTION_STRING has no AccountName or BlobEndpoint.")
    scheme = given.get("defaultendpointsprotocol", "https")
    suffix = given.get("endpointsuffix", "core.windows.net")
    settings = {
        "account_name": account,
        "endpoint": endpoint or f"{scheme}://{account}.blob.{suffix}",
        "account_key": given.get("accountkey"),
        "sas_key": given.get("sharedaccesssignature"),
    }
    return {name: value for name, value in settings.items() if value}
