figures/scores_06: Each model's score over the whole area, from 0 (least prone to floods) to 1.
tables/svm_parameters: The parameters of the mapped SVMs.
tables/ebf_classes: The evidential belief function (EBF), by factor class. Classes are in the factor's unit; shares and beliefs run from 0 to 1.
tables/frequency_ratio_classes: Frequency ratio, by factor class in the factor's unit. Over 1, a class has more than its share of floods.
tables/weights_of_evidence_classes: Weights of evidence, in log odds, by factor class in the factor's unit.
figures/class_evidence: >
  {% if "model ebf" in facts %}EBF{% elif "model frequency_ratio" in facts %}Frequency ratio{% else %}Weights of evidence{% endif %},
  by factor class. Classes are in the factor's unit.
figures/ebf_maps: The four maps of the EBF, each from 0 to 1.
