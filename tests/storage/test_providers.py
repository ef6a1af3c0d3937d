"""What is sent to each provider, and what its refusals are called. The servers are stand-ins."""

import base64

import pytest

from tests.support.http import http_server
from tests.support.servers import free_port
from whyserve import InvalidInput
from whyserve.storage import StoreDown, bucket, open_storage, providers

FOUND = {"etag": '"1"', "last-modified": "Tue, 01 Jan 2030 00:00:00 GMT"}
AZURE_KEY = base64.b64encode(b"dummy").decode()


@pytest.fixture
def s3_at(monkeypatch, tmp_path):
    def storage(url):
        keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
        for name, value in (keys | {"AWS_ENDPOINT_URL": url}).items():
            monkeypatch.setenv(name, value)
        return open_storage("s3://own/models")

    return storage


def recording(requests):
    def answer(request):
        requests.append(request)
        return 200, FOUND, b"content"

    return answer


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (301, "PermanentRedirect", "another region. Set AWS_REGION"),
        (400, "AuthorizationHeaderMalformed", "another region. Set AWS_REGION"),
        (404, "NoSuchBucket", "no such bucket"),
        (403, "AccessDenied", r"\(403 Forbidden\). Check the credentials"),
        (503, "SlowDown", "failing or overloaded"),
    ],
)
def test_a_refusal_names_its_cause(s3_at, status, code, cause):
    body = f"<Error><Code>{code}</Code></Error>".encode()
    with http_server(lambda _: (status, {}, body)) as url:
        for call in (s3_at(url).list, s3_at(url).get):
            with pytest.raises(StoreDown, match=cause):
                call("key")


def test_no_connection_is_told_from_no_reply(s3_at, monkeypatch):
    with pytest.raises(StoreDown, match="can't be reached"):
        s3_at(f"http://127.0.0.1:{free_port()}").get("key")
    monkeypatch.setattr(bucket, "_PATIENCE_SECONDS", 1)
    with (
        http_server(lambda request: request.rfile.read(1) or None) as url,
        pytest.raises(StoreDown, match="didn't answer in time"),
    ):
        s3_at(url).get("key")


def test_a_store_that_refuses_every_conditional_put_is_given_up(s3_at, monkeypatch):
    def answer(request):
        request.rfile.read(request.length)
        return 412 if request.command == "PUT" else 200, FOUND, b""

    monkeypatch.setattr(bucket, "_MOST_TRIES", 3)
    with http_server(answer) as url, pytest.raises(StoreDown, match="keeps refusing"):
        s3_at(url).update("key", lambda _: b"new")


def test_an_aws_profile_gives_the_keys_the_region_and_the_endpoint(monkeypatch, tmp_path):
    with http_server(recording(requests := [])) as url:
        (config := tmp_path / "config").write_text(
            f"[profile team]\nregion = eu-west-3\nendpoint_url = {url}\n"
            "aws_access_key_id = dummy-of-team\naws_secret_access_key = dummy\n"
        )
        monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
        monkeypatch.setenv("AWS_PROFILE", "team")
        assert open_storage("s3://own/models").get("key") == b"content"
        monkeypatch.setenv("AWS_PROFILE", "mistyped")
        with pytest.raises(InvalidInput, match=r"AWS_PROFILE .*mistyped"):
            providers._from_aws_profile()
    key, _, region, *_ = requests[0].headers["authorization"].partition("=")[2].split("/")
    assert (key, region) == ("dummy-of-team", "eu-west-3")


@pytest.mark.parametrize(
    ("secret", "sent"),
    [
        (f"AccountName=own;AccountKey={AZURE_KEY}", "SharedKey own:"),
        ("SharedAccessSignature=sv=2024-11-04&sig=dummy%3D", "sig=dummy%3D"),
    ],
)
def test_azures_connection_string_is_read(monkeypatch, secret, sent):
    with http_server(recording(requests := [])) as url:
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", f"BlobEndpoint={url}/own;{secret};")
        assert open_storage("az://registry/models").get("key") == b"content"
    assert requests[0].path.startswith("/own/registry/models/key")
    assert sent in f"{requests[0].path} {requests[0].headers['authorization']}"
