version: 1
options: {method: incopon, locator: joint, locator_weight: 1, dataset: cub, shots: 5, precision: bfloat16}
ranges:
  lr: [1e-3, 3e-3]
  logit_scale: [auto, 0.008, 0.1]
