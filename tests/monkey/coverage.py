"""Which registered actions the monkey test may trigger, and how often it has triggered each."""

from collections import Counter
from functools import partial

EXCLUDED_ACTIONS = {
    "file.quit": "It would end the session, which closes the window itself.",
    "help.about": "It blocks until its dialog is closed.",
    "help.models": "It would change the user's hub cache.",
    "help.command_palette": "It can run the other excluded actions.",
    "image_file.show_directory": "It starts another program.",
}
"""The reason for each id that is never triggered. Every other registered action is a candidate."""


class ActionCoverage:
    """Counts the triggers of each action id, by any input and in any tracked window."""

    def __init__(self):
        self.trigger_counts = Counter()

    def track_registry(self, registry):
        """Count the triggers of the actions in `registry`. Raise KeyError if an excluded id is not registered."""
        registry.get_actions(*EXCLUDED_ACTIONS)
        for action_id, action in registry.list_commands():
            if action_id not in EXCLUDED_ACTIONS:
                self.trigger_counts[action_id] += 0
                action.triggered.connect(partial(self._count_trigger, action_id))

    def choose_rare_action_id(self, registry, random):
        """Return the id of an enabled action of `registry`, preferring those with few triggers."""
        action_ids = [
            action_id
            for action_id, action in registry.list_commands()
            if action.isEnabled() and action_id not in EXCLUDED_ACTIONS
        ]
        return random.choices(action_ids, [(1 + self.trigger_counts[action_id]) ** -4 for action_id in action_ids])[0]

    def list_untriggered_ids(self):
        return [action_id for action_id, count in self.trigger_counts.items() if not count]

    def _count_trigger(self, action_id, *_):
        self.trigger_counts[action_id] += 1
