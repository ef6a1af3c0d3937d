"""Keep the stored sample's `attributes` from callers who are not admins."""

from whyserve.core.errors import Forbidden
from whyserve.engine.request import ExplainRequest
from whyserve.service.service import Service


async def refuse_stored_attributes(service: Service, request: ExplainRequest) -> None:
    """Refuse to group the stored rows by an attribute that is no input of the model.

    Any key can read those rows, and chooses the bins and the background. A few such requests would
    show which row is in which group.
    """
    if request.instances is not None:
        return
    await service.fetch(request)
    plan = service.plan(request)
    profile = plan.version.profile
    for name in (request.group_by, *plan.method.attributes(profile, plan.options)):
        if name in profile.attributes and name not in profile.schema.read_names:
            raise Forbidden(
                f"Only an admin may group the stored sample by {name!r}. Post rows of your own, "
                "or measure your records.",
                code="admin_only",
            )
