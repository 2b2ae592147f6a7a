tables/ranking: >-
  Scores pooled over the {{ facts.get("folds_kind", "spatial") }} folds, with the AUC's 95% interval (low to high) and the AUC of the worst and the
  best fold; and last, the AUC on the random split. Each runs from 0 to 1, which is perfect.
figures/ranking: Held-out scores (0 to 1, which is perfect), with 95% intervals.
figures/paired_differences: >-
  Each model's held-out score less that of {{ labels[lead] }}, with 95% intervals that hold together.
tables/paired_differences: >-
  Each model's held-out score less that of {{ labels[lead] }}, with two-sided p-values from a paired bootstrap of
  {{ "rows" if facts.get("folds_kind") == "random" else "whole blocks" }}. The intervals and the adjusted p-values allow for the
  number of models. With too few independent floods, none is adjusted or clear.
tables/scores_*: >-
  {{ {
  "spatial": "Scores pooled over the spatial folds, each tested by models that never saw it.",
  "shuffled": "Scores pooled over the random folds. Tested rows may lie beside training ones, so they flatter.",
  "random": "Scores on the random split. Its test cells lie among the training cells, so it tends to flatter.",
  "holdout": "Scores of the mapped models in the hold-out area, which trained nothing.",
  "independent": "Scores of the mapped models on the independent inventory, less any training cells. It tests them on
  another record, but not in an unseen area where the two records overlap.",
  "event": "Scores with each flood event left out in turn. The other events' cells lie beside its own, so this tests
  another flood and not an unseen area."
  }[match] }}
  None has a unit: 1 is perfect, but 0 for the errors (MSE and RMSE).
  {%- if not (design.independent_extent if match == "independent" else design.kind == "extent") %}
  A balanced score is that among equal numbers of floods and other points.
  {{ "Plain accuracy, precision, F1, kappa and MCC hold for this sample's share of floods. Neither kind holds"
  if design.kind == "points" else "It does not hold" }} over the map.
  {%- endif %}
figures/roc: >-
  ROC {{ "and precision-recall " if design.kind == "extent" else "" }}curves, as shares from 0 to 1, on the random split and in the {{ facts.get("folds_kind", "spatial") }} folds.
figures/confusion: Confusion matrices, as counts of test {{ "cells" if design.kind == "extent" else "points" }}, in the {{ facts.get("folds_kind", "spatial") }} folds, at each fold's own cut-off.
figures/thresholds: Counts and rates (0 to 1) against the threshold of the score, in the {{ facts.get("folds_kind", "spatial") }} folds.
figures/densities: Scores (0 to 1) of floods and of the rest, in the {{ facts.get("folds_kind", "spatial") }} folds.
figures/rates: Success and prediction rate curves of the random split's fits, as shares of the floods and of the area.
tables/calibration: Brier scores of the probabilities on the spatial split, where 0 is perfect, as is a skill of 1.
figures/reliability: Reliability of the probabilities (0 to 1) on the spatial split.
tables/boyce: The Boyce index (−1 to 1) of {{ "{:,}".format(boyce_floods) }} floods that the random split held out.
figures/boyce: >-
  The density, against the score, of {{ "{:,}".format(boyce_floods) }} floods that the random split held out.
tables/check_scores: Each map's AUC at the floods that checked it, with its 95% interval (low to high).
tables/check_classes: The shares of the land and of those floods in each class of the main map, and their ratio.
tables/check_floods: Each map's score at those floods, and the main map's class.
figures/check: The share of those floods that each map catches, from its highest scores down.
figures/susceptibility: >-
  Flood susceptibility in five classes, by
  {% if facts.get("freeboard_m") %}height above the {{ "predicted" if facts.get("unchecked") else "recorded" }} flood and by{% endif %}
  the model {{ labels[lead] }}{{ ", over hillshade" if study.dem }}.
figures/water_surface: >-
  The {{ "predicted" if facts.get("unchecked") else "recorded" }} flood's depth, and the height of the land above its
  fitted water level (freeboard), in metres.
  {{ "Where the record says nothing, the depth covers the land that the water could have reached." if not facts.get("unchecked") }}
figures/classes: >-
  Every model's five classes of susceptibility{{ ", in order of held-out AUC" if not facts.get("unchecked") }}.
  {{ "The main map's are of freeboard, and the others' of scores, so it differs from them by more than its model."
  if facts.get("freeboard_m") }}
figures/class_areas: >-
  The share of the area in each class.
  {{ "The main map's classes are of freeboard, and the others' of scores." if facts.get("freeboard_m") }}
figures/trust: The uncertainty of {{ labels[lead] }}, and the agreement between the models, each from 0 to 1.
figures/importance: Permutation importance in {{ labels[lead] }}, as the held-out AUC that is lost when a factor is shuffled.
figures/response: Response curves of {{ labels[lead] }}, as its score (0 to 1) against each factor in its own unit.
figures/shap_*: SHAP values of {{ labels[match] }}, in the unit on the axis. Each dot is a cell.
tables/dry_designs: An untuned LightGBM under each design of dry points, on one test set.
figures/dry_designs: An untuned LightGBM under each design of dry points, on one test set.
tables/exposure: The land (km²), and all else that was counted, in each class of the main map.
figures/exposure: The land (km²), and all else that was counted, in each class of the main map.
tables/sites: >-
  Each model's score at your own sites, with the main map's
  class{{ ", and the freeboard and depth in metres" if water_surface }}.
