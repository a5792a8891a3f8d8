version: 1
options: {method: fewxat, dataset: cub, shots: 5}
ranges:
  contrast_weight: [20, 80]
