"""York's flood from its two rivers: fitted to the southern half of the recorded flood, and scored on the northern.

python tests/benchmarks/york_inundation.py
"""

from floodbook.inundation.calibration import ExtentTarget
from floodbook.io.inventory import read_inventory
from floodbook.workflow.steps.inundation import simulate_study
from floodbook.workflow.steps.layers import study_dem
from floodbook.workflow.study.loading import load_study

FLOODED_M = 0.15
LEVELS_M = [None, 9, 9.5, 10, 10.5]
CALIBRATION = {"half": "second", "multipliers": ["roughness", "inflow"], "runs": 12}


def york(level_m, calibration=None):
    """The discharges are round guesses at a large flood, not gauged values. With no level, the edge is open."""
    settings = {
        "hours": 24,
        "inflows": {
            "ouse": {"x": 457_150, "y": 454_950, "discharge": 500},
            "foss": {"x": 461_650, "y": 457_600, "discharge": 30},
        },
        "roughness": 0.03,
        "infiltration": "none",
        "boundary": "level" if level_m else "open",
        "level_m": level_m,
        "cell_size": 40,
        "flooded_m": FLOODED_M,
        "calibration": calibration,
    }
    return load_study("york", overrides={"inundation": settings})


def main():
    dem, area = study_dem(york(None))
    labels = read_inventory(york(None).inventory, area).to_numpy()
    score = ExtentTarget(labels == 1, labels == 0, FLOODED_M, CALIBRATION["half"])
    scores = {level: score(simulate_study(york(level), dem, area)) for level in LEVELS_M}
    for level, own in scores.items():
        print(f"level {level} m:" if level else "open edge:", own, flush=True)
    best = max(scores, key=lambda level: scores[level]["csi"])
    flood = simulate_study(york(best, CALIBRATION), dem, area)
    print(flood.calibration.round(3).to_string(index=False))
    print(f"level {best} m, calibrated:", score(flood))


if __name__ == "__main__":
    main()
