"""What the server does for the playground alone: it declares the tasks, shows files, and converts results."""

from pdvision.api.previews.routes import add_playground

__all__ = ["add_playground"]
