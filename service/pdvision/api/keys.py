"""Who is calling: the check of API keys."""

import functools
import hashlib
import hmac
import ipaddress
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from pdvision.api.problems import RefusalError

_BEARER = HTTPBearer(auto_error=False, scheme_name="apiKey")
_ANYONE = "anyone"
_HASH_ROUNDS = 50_000  # An owner's name is stored with its shared jobs, so guessing the key from it must be slow.


@functools.cache
def owners_of(keys: tuple[str, ...]) -> tuple[str, ...]:
    """Return a name for each key, which is the same on every replica. Without keys, all callers are one owner."""
    hashes = (hashlib.pbkdf2_hmac("sha256", key.encode(), b"pdvision owner", _HASH_ROUNDS, 16) for key in keys)
    return tuple(digest.hex() for digest in hashes) or (_ANYONE,)


def key_check(keys: tuple[str, ...]) -> Any:
    """Return a router's dependency that refuses a caller without one of the keys, if there are any."""
    owners = owners_of(keys)

    async def check(request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]) -> None:
        offered = given.credentials if given else ""
        # Every key is compared, so that the time does not tell which one matched.
        matches = [hmac.compare_digest(offered.encode(), key.encode()) for key in keys]
        if not any(matches):
            detail = "Send a valid key, in the header Authorization: Bearer KEY."
            raise RefusalError(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})
        request.state.owner = owners[matches.index(True)]

    async def anyone(request: Request) -> None:
        request.state.owner = _ANYONE

    return Depends(check if keys else anyone)


def owner_of(request: Request) -> str:
    """Return the name under which the caller's requests and jobs are counted. The key cannot be read from it."""
    owner: str = request.state.owner
    return owner


def _is_remote(request: Request) -> bool:
    try:
        return not ipaddress.ip_address(request.client.host if request.client else "").is_loopback
    except ValueError:  # It came through no network, as over a Unix socket.
        return False


def require_known_caller(request: Request) -> None:
    """Refuse a caller on another machine if there are no keys. Only the secrecy of its id then guards a job."""
    if owner_of(request) == _ANYONE and _is_remote(request):
        detail = "This server has no API keys, so it cannot tell which jobs are yours. Start it with --api-keys."
        raise RefusalError(403, "keys_needed", detail)
