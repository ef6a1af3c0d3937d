"""The registry as users have it, which also gives explainers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whyserve import registry

if TYPE_CHECKING:
    from whyserve.engine.explainer import Explainer


class Registry(registry.Registry):
    """Numbered versions of models, in a folder or a bucket that processes and machines may share.

    Args:
        path: A folder, which needn't exist yet, or `s3://…`, `gs://…` or `az://…`.

    Example:
        >>> Registry("models").register("credit", model, X_train, labels=y_train)
        >>> Registry("models").explainer("credit").explain(X_test[:1])
    """

    def explainer(self, model_id: str, version: int | str | None = None) -> Explainer:
        """An `Explainer` of a stored version. It doesn't need the registry again.

        Args:
            model_id: The id that the model was registered with.
            version: A number or an alias. Default: the one that a request would get.

        Example:
            >>> Registry("models").explainer("credit", "champion").transform(accounts)
        """
        from whyserve.engine.explainer import Explainer
        from whyserve.registry.snapshot import Snapshot

        return Explainer._of(Snapshot.of(self.get(model_id, version)))
