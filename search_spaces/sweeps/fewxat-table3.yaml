version: 1
title: FewXAT's step size b and number of steps K
published: {paper: fewxat, table: 3}
note: >-
  A patch starts at the top and travels at most b x K pixels. Unless agent=paper, b and K decide
  only which places it can reach, and how exactly.
options: {method: fewxat, backbone: conv4}
rows:
  - label: b=1 K=20
    options: {step_size: 1, num_steps: 20}
  - label: b=1 K=40
    options: {step_size: 1, num_steps: 40}
  - label: b=3 K=20
    options: {step_size: 3, num_steps: 20}
  - label: b=7 K=15
    options: {step_size: 7, num_steps: 15}
columns:
  dataset: [mini_imagenet]
  shots: [5]
claims:
  - {says: Small steps need more of them, row: b=1 K=40, against: b=1 K=20}
  - {says: The chosen b and K beat steps too few or too large, row: b=3 K=20, against: [b=1 K=20, b=7 K=15]}
