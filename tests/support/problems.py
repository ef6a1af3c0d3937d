def problem(reply, status, code=None):
    """The reply's problem document, checked for its form."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    found = reply.json()
    assert found["status"] == status
    assert found["detail"]
    assert found["code"] == (code or found["code"])
    assert ("retry-after" in reply.headers) == (status in (429, 503))
    return found
