version: 1
title: FewXAT and its controls on all of miniImageNet
published: {paper: fewxat, table: 1}
note: >-
  Every classifier is shortened alike, to 3,600 episodes of 20 ways with a cosine schedule, which
  is about 19 passes over the base images. Our agent trains for 600 such episodes first.
options:
  dataset: mini_imagenet
  backbone: conv4
  ways: 20
  queries: 5
  val_ways: 5
  test_ways: 5
  test_episodes: 2000
  train_episodes: 3600
  val_every: 600
  lr: 2e-3
  schedule: cosine
  view: whole
  min_crop: 0.8
  jitter: 0
rows:
  - {label: ProtoNet, options: {method: protonet}}
  - {label: Random patches, options: {method: random_patches}}
  - {label: Centre patches, options: {method: centre_patches}}
  - {label: FewXAT, options: {method: fewxat, train_episodes: 600, retrain_ratio: 6}}
columns:
  shots: [5]
claims:
  - says: FewXAT is within 0.5 of the whole image, or better
    row: FewXAT
    against: ProtoNet
    margin: 0.5
  - {says: FewXAT beats random patches, row: FewXAT, against: Random patches}
  - says: FewXAT beats fixed patches (not a claim of the paper)
    row: FewXAT
    against: Centre patches
