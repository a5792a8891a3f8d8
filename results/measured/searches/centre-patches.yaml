version: 1
options: {method: centre_patches, dataset: cub, shots: 5}
ranges:
  spread: [1, 0.5]
