figures/scores_06: Each model's score over the whole area.
tables/svm_parameters: The parameters of the mapped SVMs.
tables/ebf_classes: EBF, by factor class.
tables/frequency_ratio_classes: Frequency ratio, by factor class.
tables/weights_of_evidence_classes: Weights of evidence, by factor class.
figures/class_evidence: >
  {% if "model ebf" in facts %}EBF{% elif "model frequency_ratio" in facts %}Frequency ratio{% else %}Weights of evidence{% endif %},
  by factor class.
figures/ebf_maps: The four maps of the EBF.
