version: 1
options: {method: matchingnet, dataset: cub, shots: 1, precision: bfloat16}
ranges:
  cosine_scale: [100, 10]
