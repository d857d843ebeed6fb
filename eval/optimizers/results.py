"""The benchmark's table and plot."""

from burnish.core.sign_test import sign_flip_p
from burnish.scoring.statistics import pass_rate

LABELS = {
    "no_change": "No change",
    "teachers_prompt": "Teacher's prompt",
    "one_rewrite": "One rewrite",
    "stock_gepa": "Stock GEPA",
    "auto": "`auto`",
}
_RIVALS = ["no_change", "teachers_prompt", "stock_gepa"]


def _rate(row):
    return pass_rate(mark == "1" for mark in row["right"])


def _against(row, rows, method):
    """Cases won and lost against that method's best row, with an exact two-sided sign test."""
    same = [other for other in rows if (other["task"], other["seed"]) == (row["task"], row["seed"])]
    rivals = [other for other in same if other["method"] == method]
    if row["method"] != "auto" or not rivals:
        return ""
    best = max(rivals, key=lambda other: other["right"].count("1"))
    gains = [int(ours) - int(theirs) for ours, theirs in zip(row["right"], best["right"], strict=True)]
    p = min(1, 2 * sign_flip_p(gains), 2 * sign_flip_p([-gain for gain in gains]))
    return f"+{gains.count(1)} −{gains.count(-1)}, p = {p:.2g}"


def _in_order(rows):
    return sorted(rows, key=lambda row: (row["task"], row["seed"], list(LABELS).index(row["method"]), row["budget"]))


def table(rows):
    lines = [
        "| Task | Seed | Method | Calls | Test accuracy | Characters | Against no change "
        "| Against the teacher's prompt | Against GEPA's best | Gate |",
        "|---" * 10 + "|",
    ]
    for row in _in_order(rows):
        rate = _rate(row)
        accuracy = f"{rate.value:.0%} ({rate.interval[0] * 100:.0f} to {rate.interval[1] * 100:.0f})"
        cells = [row["task"], row["seed"], LABELS[row["method"]], row["calls"], accuracy, len(row["prompt"])]
        cells += [*(_against(row, rows, rival) for rival in _RIVALS), row["gate"] or ""]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def plot(rows, file):
    from matplotlib.figure import Figure

    names = sorted({row["task"] for row in rows})
    figure = Figure(figsize=(3.6 * len(names), 3.6), layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for panel, name in zip(panels, names, strict=True):
        for (method, label), marker in zip(LABELS.items(), "x^vso", strict=True):
            points = [row for row in _in_order(rows) if (row["task"], row["method"]) == (name, method)]
            rates = [_rate(row) for row in points]
            errors = [[abs(rate.interval[side] - rate.value) * 100 for rate in rates] for side in (0, 1)]
            calls, values = [row["calls"] for row in points], [rate.value * 100 for rate in rates]
            panel.errorbar(calls, values, errors, fmt=marker, capsize=2, elinewidth=0.8, label=label.strip("`"))
        panel.set(title=name, xlabel="Model calls spent", ylim=(0, 102))
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Test accuracy (%), with 95% interval")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(LABELS), frameon=False)
    figure.savefig(file, dpi=110)
