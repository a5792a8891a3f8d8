version: 1
title: The best training and weighting for InCoPoN
options: {method: incopon, backbone: conv4, dataset: cub, shots: 5}
trials: 30
ranges:
  lr: {min: 3e-4, max: 1e-2, scale: log}
  rotation: {min: 0, max: 30}
  min_crop: {min: 0.1, max: 0.9}
  detector_ratio: {min: 0.25, max: 2, scale: log}
  weighting: [probability, equal, inverse]
