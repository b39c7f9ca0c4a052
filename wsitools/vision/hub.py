"""Fetches published files once. A file in the cache is used without a word to the network."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlparse

from wsitools.errors import WsitoolsError

# huggingface_hub reads these when it is first imported, whether by us or by timm.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_VERBOSITY", "error")


class Unavailable(WsitoolsError):
    """A download failed. The caller knows how to give a local copy instead."""


def from_hub(hub_id: str, names: Sequence[str]) -> Path:
    """The first of these files that `owner/name[@revision]` has."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    repository, _, revision = hub_id.partition("@")
    try:
        for name in names:
            cached = try_to_load_from_cache(repository, name, revision=revision or None)
            if isinstance(cached, str):
                return Path(cached)
        for name in names:
            try:
                return Path(hf_hub_download(repository, name, revision=revision or None))
            except errors.LocalEntryNotFoundError:
                raise
            except errors.EntryNotFoundError:
                continue
        cause = f"it has no {' or '.join(names)}"
    except errors.GatedRepoError:
        cause = "it is gated: accept its terms on that page and set HF_TOKEN"
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError):
        cause = "no such model, or it is private and needs HF_TOKEN"
    except errors.LocalEntryNotFoundError:
        cause = "it is not in the cache, and the hub is out of reach or refuses it"
    except Exception as error:  # The HTTP library, and so its errors, differ between versions.
        cause = _first_line(error)
    raise Unavailable(f"cannot get https://huggingface.co/{repository} ({cause})")


def from_url(url: str) -> Path:
    """For the few weights that timm keeps off the hub, cached where timm caches them."""
    import torch.hub

    path = Path(torch.hub.get_dir(), "checkpoints", Path(urlparse(url).path).name)
    if not path.exists():
        digest = torch.hub.HASH_REGEX.search(path.name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), digest[1] if digest else None, False)
        except (OSError, RuntimeError) as error:
            raise Unavailable(f"cannot get {url} ({_first_line(error)})") from error
    return path


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
