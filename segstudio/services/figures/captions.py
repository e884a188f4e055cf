"""The default captions of runs, in the words of the parameter form."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from segstudio.core.parameters import ChoiceOrNumber, Number, Parameter, StampedPath, format_option
from segstudio.core.text_format import format_count
from segstudio.engine.metrics.scores import METRICS, Scores
from segstudio.services.figures.panels import Caption, ScoreLine
from segstudio.services.runs.run import Run

COUNT_PARAMETERS = "clusters", "regions"


def build_captions(
    runs: Sequence[Run], scores: Mapping[Run, Scores] | None = None, has_parameters: bool = True
) -> list[Caption]:
    """Return the caption of each of `runs`: its title, count, `scores` with the best in bold, and parameters.

    No value appears twice in a caption. A run that is not in `scores` has no score lines.
    """
    score_lines: dict[Run, list[ScoreLine]] = {run: [] for run in runs}
    # Objects that void pixels separate share no boundary, so Boundary F would be 1 for any grouping of them.
    is_mostly_void = any(
        2 * run_scores.contingency_tables[0].reference_areas.sum() < run.result.partition.base.size
        for run, run_scores in (scores or {}).items()
    )
    for name in ("covering", "variation_of_information", "adjusted_rand_index" if is_mostly_void else "boundary_f"):
        for run, run_scores in (scores or {}).items():
            value = round(getattr(run_scores, name), 3)
            score_lines[run].append(ScoreLine(name, value, f"{METRICS[name].title} {value:.3f}"))
    best_lines = find_best_score_lines(line for lines in score_lines.values() for line in lines)
    captions = []
    for run in runs:
        params, count = run.result.params, run.result.count
        title_names = _list_differing_names(run, runs)
        count_names = [name for name in COUNT_PARAMETERS if getattr(params, name, None) == count]
        title = ": ".join(filter(None, (run.recipe.preset_title, _format_values(run, title_names))))
        is_count_in_title = bool(set(count_names) & set(title_names))
        count_texts = (
            "" if is_count_in_title else format_count(count, "region" if run.component_count is None else "cluster"),
            "" if run.component_count in (None, count) else format_count(run.component_count or 0, "piece"),
            run.recipe.step_text and f"after {run.recipe.step_text}",
        )
        # A choice such as the factor "closure" implies the value of the parameter with that name.
        implied_names = [
            value
            for name in title_names
            if isinstance(value := getattr(params, name, None), str) and value not in run.recipe.overrides
        ]
        lines = (
            f"{run.name} ({run.recipe.method.title})" if run.name else title,
            ", ".join(filter(None, count_texts)),
            *(line.text for line in score_lines[run]),
            format_parameters(run, [*title_names, *count_names, *implied_names]) if has_parameters else "",
        )
        captions.append(Caption("\n".join(filter(None, lines)), best_lines, tuple(score_lines[run])))
    return captions


def find_best_score_lines(score_lines: Iterable[ScoreLine]) -> frozenset[str]:
    """Return the text of the best of `score_lines` for each metric, unless all its lines have that value."""
    finite_lines, best_lines = [line for line in score_lines if math.isfinite(line.value)], set()
    for name, metric in METRICS.items():
        if len(texts := {line.value: line.text for line in finite_lines if line.metric_name == name}) > 1:
            best_lines.add(texts[max(texts) if metric.higher_is_better else min(texts)])
    return frozenset(best_lines)


def _list_differing_names(run: Run, runs: Sequence[Run]) -> list[str]:
    """Return the overrides that differ among the unnamed `runs` with the title of `run`, or none if it is named."""
    peers = [other.recipe for other in runs if not other.name and other.recipe.preset_title == run.recipe.preset_title]
    names = dict.fromkeys(
        name
        for peer in peers
        for name, value in peer.overrides.items()
        if any(other.overrides.get(name) != value for other in peers)
    )
    return [] if run.name else list(names)


def format_parameters(run: Run, excluded_names: Sequence[str] = ()) -> str:
    """Return the main and the overridden parameters of `run`, as in "Clusters 8, Features Lab".

    A parameter whose unset value is 0, such as the weight of an unused factor, is left out, as are `excluded_names`.
    """
    recipe, parameters = run.recipe, run.recipe.method.parameters
    # A placeholder's defaults did not produce the result.
    names = [name for name, parameter in parameters.items() if not (parameter.advanced or recipe.placeholder)]
    if recipe.method.choose_region_count and "regions" not in recipe.overrides:
        names = ["threshold" if name == "regions" else name for name in names]
    names = [*(name for name in names if getattr(run.result.params, name) != 0), *recipe.overrides]
    return _format_values(run, [name for name in names if name not in excluded_names])


def _format_values(run: Run, names: Iterable[str]) -> str:
    values = {name: getattr(run.result.params, name) for name in names if name != "level"}
    return format_parameter_values(run.recipe.method.parameters, values)


def format_parameter_values(parameters: Mapping[str, Parameter], values: Mapping[str, object]) -> str:
    """Return each of `values` that is not None after the label of its entry in `parameters`."""
    return ", ".join(
        f"{parameters[name].label} {_format_value(parameters[name], value)}"
        for name, value in values.items()
        if value is not None
    )


def _format_value(parameter: Parameter, value: object) -> str:
    kind = parameter.kind
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int | float):
        number = kind.number if isinstance(kind, ChoiceOrNumber) else kind
        text = f"{value:,}" if isinstance(value, int) else f"{value:,g}"
        return f"{text} {number.unit}".rstrip() if isinstance(number, Number) else text
    if isinstance(value, StampedPath):
        return Path(value).name
    if isinstance(value, str) and (hasattr(kind, "options") or isinstance(kind, ChoiceOrNumber)):
        return " + ".join(map(format_option, value.split("+")))
    return " + ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
