"""`segstudio models`: list, download and remove the published models."""

import argparse
from collections.abc import Sequence

from segstudio.cli.tables import print_table
from segstudio.engine.pretrained.download import download_model_if_needed, remove_model
from segstudio.engine.pretrained.model_spec import ModelState
from segstudio.engine.registry.models import PUBLISHED_MODELS, find_model
from segstudio.engine.runtime.context import RunContext

_ACTIONS = {
    "download": "download a model, resume its download, or verify and repair its files",
    "remove": "delete a model's files",
}


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Parse `arguments`, list the models or download or remove one, and return the exit code."""
    subparsers = parser.add_subparsers(dest="action", title="actions (without one, the models are listed)")
    for action, summary in _ACTIONS.items():
        subparsers.add_parser(action, help=summary, description=f"{summary.capitalize()}.").add_argument(
            "name", metavar="NAME", help=f"{', '.join(PUBLISHED_MODELS)}, or the name of the model's repository"
        )
    args = parser.parse_args(arguments)
    if args.action is None:
        _print_models()
        return 0
    model = find_model(args.name)
    if args.action == "download":
        if not model.find_verified_directory(RunContext(), rehash=True):
            download_model_if_needed(model, None)
        print(f"{model.repository} ({model.licence}) is verified, in {model.find_directory(None)}")
    else:
        was_missing = model.get_state() == ModelState.MISSING
        remove_model(model)
        print(f"{model.repository} is not downloaded." if was_missing else f"Removed {model.repository}.")
    return 0


def _print_models() -> None:
    rows = []
    for name, model in PUBLISHED_MODELS.items():
        directory = model.find_verified_directory(RunContext()) or model.pinned_directory
        rows.append([name, model.size_text, model.licence, model.get_state(), str(directory)])
    print_table(["name", "size", "licence", "state", "location"], rows)
