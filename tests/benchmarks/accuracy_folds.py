"""Whether another model clearly beats the recommended one in a whole study, under the report's own buffered folds."""

import tempfile
from pathlib import Path

import yaml
from accuracy_water import heading, row
from areas import AREAS, SHIPPED, inputs_of

import floodbook as fb


def run_quick(name, folder):
    """Notebooks 01 to 08 of the `quick` recipe, which has a model of every family."""
    study = name if name in SHIPPED else folder / f"{name}.yml"
    if name not in SHIPPED:
        study.write_text(yaml.safe_dump({"name": name, **inputs_of(name)}))
    return fb.run_study(study, folder, "quick", only=[f"0{step}" for step in range(1, 9)], say=lambda _: None)


def main(names):
    """Print the table for these areas, or all, and return the targets that are missed."""
    heading("AP in buffered folds", "recommended", "best other", "its AP", "its lead", "95% interval")
    missed = []
    for name in names or AREAS:
        with tempfile.TemporaryDirectory() as folder:
            run = run_quick(name, Path(folder))
            scores, gaps = run.table("ranking").set_index("model")["average_precision"], run.table("paired_differences")
        best = gaps[gaps["metric"] == "average_precision"].nlargest(1, "difference").iloc[0]
        own, other = (f"{scores[model]:.3f}" for model in ("recommended", best.model))
        row(name, own, f"`{best.model}`", other, f"{best.difference:+.3f}", f"{best.low:+.2f} to {best.high:+.2f}")
        beaten = gaps[gaps["clear"] & (gaps["difference"] > 0)]
        missed += [f"the {gap.metric} at {name}, against {gap.model}" for gap in beaten.itertuples()]
    return missed
