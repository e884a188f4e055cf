"""Reading a file from the Hugging Face hub, from any offset and with prompt cancellation.

`hf_hub_download` cannot be used. It deletes its partial file after a failure, so it resumes only within one call, and
it calls back only once for every 10 MB.
"""

import queue
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from segstudio.engine.pretrained.model_spec import ModelFile, ModelSpec
from segstudio.engine.runtime.context import RunContext
from segstudio.version import __version__

POLL_INTERVAL_SECONDS = 0.02
_MAX_QUEUED_CHUNKS = 64

type Chunk = tuple[int, bytes]
"""An offset in the file, and the bytes that start there."""


class HubConnectionError(Exception):
    """The connection to the hub failed, timed out or was closed early. The message is the cause."""


class HubStatusError(Exception):
    """The hub answered with the HTTP error `status_code`."""

    def __init__(self, status_code: int) -> None:
        super().__init__(f"HTTP {status_code}")
        self.status_code = status_code


def get_hub_host() -> str:
    """Return the name of the host that models are downloaded from."""
    from huggingface_hub import constants

    return str(urlsplit(constants.ENDPOINT).hostname)


def stream_file(model: ModelSpec, file: ModelFile, offset: int, context: RunContext) -> Generator[Chunk]:
    """Yield the chunks of `file` from `offset`, or from 0 if the server does not support ranges.

    A blocked DNS lookup or socket read cannot be interrupted, so a daemon thread makes the request. It writes no file,
    and ends at its next chunk or timeout once this generator is closed.
    """
    chunks: queue.Queue[Chunk | Exception | None] = queue.Queue(_MAX_QUEUED_CHUNKS)

    def enqueue_chunks() -> None:
        with suppress(queue.ShutDown):
            try:
                with closing(_request_chunks(model, file, offset)) as response_chunks:
                    for chunk in response_chunks:
                        chunks.put(chunk)
            except Exception as error:  # The hub client, its HTTP library and TLS share no narrower base class.
                chunks.put(error)
            else:
                chunks.put(None)

    threading.Thread(target=enqueue_chunks, name="model download", daemon=True).start()
    try:
        while True:
            context.check_cancelled()
            try:
                item = chunks.get(timeout=POLL_INTERVAL_SECONDS)
            except queue.Empty:
                continue
            if item is None:
                return
            if isinstance(item, HubStatusError | HubConnectionError | ImportError):
                raise item
            if isinstance(item, Exception):
                raise HubConnectionError(str(item).rstrip(".") or type(item).__name__) from item
            yield item
    finally:
        chunks.shutdown(immediate=True)


def _request_chunks(model: ModelSpec, file: ModelFile, offset: int) -> Generator[Chunk]:
    from huggingface_hub import constants, get_session, hf_hub_url
    from huggingface_hub.utils import get_token_to_send

    if constants.is_offline_mode():
        raise HubConnectionError("HF_HUB_OFFLINE is set")
    url = hf_hub_url(model.repository, file.name, revision=model.revision)
    # `build_hf_headers` would add telemetry, and make a request of its own for it.
    # A range refers to the encoded bytes, so compression is refused.
    headers = {"User-Agent": f"segstudio/{__version__}", "Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    if token := get_token_to_send(None):
        headers["Authorization"] = f"Bearer {token}"
    with get_session().stream("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
        if response.status_code == HTTPStatus.OK:
            offset = 0
        elif response.status_code != HTTPStatus.PARTIAL_CONTENT:
            raise HubStatusError(response.status_code)
        for content in response.iter_bytes():
            yield offset, content
            offset += len(content)
