version: 1
options: {method: incopon, dataset: cub, shots: 5}
ranges:
  detector_lr: [auto, 0.01]
