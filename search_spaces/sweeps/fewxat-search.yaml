version: 1
title: The best b, K and loss weights for FewXAT
options: {method: fewxat, backbone: conv4, dataset: cub, shots: 5}
trials: 30
ranges:
  step_size: {min: 1, max: 7}
  num_steps: {min: 10, max: 40}
  alpha: {min: 0.2, max: 20, scale: log}
  beta: {min: 0.01, max: 1, scale: log}
  gamma: {min: 0.1, max: 10, scale: log}
