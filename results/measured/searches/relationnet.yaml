version: 1
options: {method: relationnet, dataset: cub, shots: 1, precision: bfloat16}
ranges:
  lr: [1e-3, 3e-3]
