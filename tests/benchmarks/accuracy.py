"""Accuracy on unseen land: prints the tables of docs/accuracy.md and no-record.md, and fails if a target is missed.

FLOODBOOK_DATA=folder python tests/benchmarks/accuracy.py [AREA ...] [--seeds 3] [--only PART]
"""

import argparse
import warnings

import accuracy_folds
import accuracy_models
import accuracy_no_record
import accuracy_no_record_classes
import accuracy_points
import accuracy_probability
import accuracy_water
from areas import AREAS

from floodbook.messages import FloodbookWarning


def main():
    parts = {
        "models": lambda names: accuracy_models.main(names, options.seeds),
        "no-record": lambda names: [*accuracy_no_record.main(names), *accuracy_no_record_classes.main(names)],
        "points": accuracy_points.main,
        "folds": accuracy_folds.main,
        "probabilities": accuracy_probability.main,
        "water": accuracy_water.main,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"by default, all: {', '.join(AREAS)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    if unknown := set(options.areas) - set(AREAS):
        parser.error(f"there is no area {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", FloodbookWarning)
    missed = [name for part, run in parts.items() if options.only in (None, part) for name in run(options.areas)]
    if missed:
        raise SystemExit(f"\nTargets missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
