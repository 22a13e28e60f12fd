"""The OpenAPI documents, made from the tasks' declarations."""

from pdvision.api.schemas.documents import FULL_DOCUMENT_URL, add_documents
from pdvision.api.schemas.operations import problems

__all__ = ["FULL_DOCUMENT_URL", "add_documents", "problems"]
