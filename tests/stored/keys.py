"""The API keys that own the stored jobs and records."""

FIRST_KEY, SECOND_KEY, ADMIN_KEY = (
    f"{name}-key-of-the-tests" for name in ("first", "second", "admin")
)
KEYS = {"WHYSERVE_API_KEYS": f"{FIRST_KEY},{SECOND_KEY}", "WHYSERVE_ADMIN_KEYS": ADMIN_KEY}


def bearing(key):
    return {"Authorization": f"Bearer {key}"}


def as_admin(server):
    server.http.headers.update(bearing(ADMIN_KEY))
    return server
