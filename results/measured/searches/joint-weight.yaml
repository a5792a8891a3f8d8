version: 1
options: {method: incopon, locator: joint, dataset: cub, shots: 5, precision: bfloat16}
ranges:
  locator_weight: [3, 10]
