"""A local HTTP server that serves a model's files as the Hugging Face hub does, with injectable faults."""

import hashlib
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from segstudio.engine.pretrained.model_spec import ModelFile
from segstudio.engine.sam.model import SAM_MODEL

WEIGHTS_NAME = "model.safetensors"


def describe_files(contents):
    return tuple(ModelFile(name, len(data), hashlib.sha256(data).hexdigest()) for name, data in contents.items())


def use_empty_hub_cache(monkeypatch, directory):
    """Keep the hub's cache and the recorded checksums in `directory`."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(directory / "hub"))
    monkeypatch.setattr("segstudio.engine.pretrained.checksums.get_cache_directory", lambda: directory / "cache")


def install_hub_server(monkeypatch, weights):
    """Return a HubServer that replaces the hub, and replace the files of SAM_MODEL with the bytes `weights`."""
    from huggingface_hub import hf_hub_url

    server = HubServer(SAM_MODEL, {"config.json": b"{}", WEIGHTS_NAME: weights})
    monkeypatch.setitem(vars(SAM_MODEL), "files", describe_files(server.contents))
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", server.url)
    url_template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", url_template)
    assert hf_hub_url(SAM_MODEL.repository, WEIGHTS_NAME).startswith(server.url)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    return server


class HubServer(ThreadingHTTPServer):
    """Serves `contents`, a dict of file name to bytes, at the pinned revision of `model`."""

    def __init__(self, model, contents):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.model, self.contents = model, contents
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        """The file name and the requested offset of each request."""
        self.error_status = None
        self.supports_ranges = True
        self.max_response_bytes = None
        """The connection is closed after this many bytes of a response."""
        self.stall_offset = None
        """A response stops at this offset until `resume_event` is set."""
        self.resume_event = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    @property
    def weights_offsets(self):
        return [offset for name, offset in self.requests if name == WEIGHTS_NAME]

    def stop(self):
        self.resume_event.set()
        self.shutdown()
        self.server_close()


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        directory, _, name = self.path.rpartition("/")
        if server.error_status:
            self.send_error(server.error_status)
        elif directory == f"/{server.model.repository}/resolve/{server.model.revision}":
            self.send_response(302)  # The hub redirects to a content delivery network.
            self.send_header("Location", f"/cdn/{name}")
            self.end_headers()
        elif directory == "/cdn":
            with suppress(ConnectionError):
                self._send_file(name)
        else:
            self.send_error(404)

    def _send_file(self, name):
        server, content = self.server, memoryview(self.server.contents[name])
        offset = int(self.headers.get("Range", "0").removeprefix("bytes=").removesuffix("-"))
        server.requests.append((name, offset))
        offset *= server.supports_ranges
        self.send_response(206 if offset else 200)
        self.send_header("Content-Length", str(len(content) - offset))
        self.end_headers()
        if server.stall_offset is not None and offset <= server.stall_offset < len(content):
            self.wfile.write(content[offset : server.stall_offset])
            offset = server.stall_offset
            server.resume_event.wait()
        self.wfile.write(content[offset:][: server.max_response_bytes])

    def log_message(self, *_):
        pass
