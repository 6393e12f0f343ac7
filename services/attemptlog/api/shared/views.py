"""The shapes in which the API shows tasks and tries. They are declared with the client, which reads them."""

from attemptlog.client.views import TaskView, TryView

__all__ = ["TaskView", "TryView"]
