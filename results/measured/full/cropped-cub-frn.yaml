version: 1
title: The joint locator on all of cropped CUB, in FRN's split
note: >-
  It is shortened to 1,800 batches of pretraining and 3,000 episodes, each with a cosine schedule.
  That is about 45 passes over the base images. It reads no mark of any test image.
options:
  dataset: cub_cropped_frn
  backbone: conv4
  queries: 5
  test_episodes: 10000
  train_episodes: 3000
  val_every: 1000
  schedule: cosine
  rotation: 15
  min_crop: 0.3
rows:
  - label: InCoPoN, joint locator
    options: {method: incopon, locator: joint, locator_weight: 10, pretrain_ratio: 0.6}
columns:
  test_shots: [5, 1]
