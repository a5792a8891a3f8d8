version: 1
source: the papers of FewXAT and InCoPoN, and FewXAT's code for the weights that its paper omits
differs: training crops are cut from a resized copy, and FewXAT's equations are corrected
options:
  logit_scale: 1
  min_crop: 0.08
  # FewXAT
  agent: paper
  reward: paper
  entropy: 0
  contrastive_views: 12
  alpha: 2
  beta: 0.01
  gamma: 1
  temperature: 0.1
  # InCoPoN
  locator: detectors
  support_parts: annotated
  detector_lr: auto
  # The baselines' own settings, which the quick budget replaces.
  order: second
  context_size: auto
  svm_c: 0.1
special_cases:
  - when: {method: [baselinepp]}
    options: {cosine_scale: 2}
  - when: {method: [matchingnet]}
    options: {cosine_scale: 100}
