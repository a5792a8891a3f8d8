version: 1
title: FewXAT's loss weights, each at a tenth and at ten times its default
note: >-
  The paper has no such table. Adam ignores a gradient's overall size, so alpha acts against the
  entropy bonus, and beta and gamma act against each other.
options: {method: fewxat, backbone: conv4}
rows:
  - label: alpha=2 beta=0.1 gamma=1 (defaults)
    options: {alpha: 2, beta: 0.1, gamma: 1}
  - {label: alpha=0.2, options: {alpha: 0.2}}
  - {label: alpha=20, options: {alpha: 20}}
  - {label: beta=0.01, options: {beta: 0.01}}
  - {label: beta=1, options: {beta: 1}}
  - {label: gamma=0.1, options: {gamma: 0.1}}
  - {label: gamma=10, options: {gamma: 10}}
columns:
  dataset: [cub]
  shots: [5]
claims:
  - says: The defaults are within 1 point of each change, or better (not a claim of the paper)
    row: alpha=2 beta=0.1 gamma=1 (defaults)
    against: [alpha=0.2, alpha=20, beta=0.01, beta=1, gamma=0.1, gamma=10]
    margin: 1
