version: 1
title: ProtoNet on all of miniImageNet, trained for longer
note: >-
  The recipe is that of mini-imagenet.yaml, with 8,000 episodes in place of 3,600. That is about 42
  passes over the base images.
options:
  dataset: mini_imagenet
  backbone: conv4
  ways: 20
  queries: 5
  val_ways: 5
  test_ways: 5
  test_episodes: 2000
  train_episodes: 8000
  val_every: 1000
  lr: 2e-3
  schedule: cosine
  view: whole
  min_crop: 0.8
  jitter: 0
rows:
  - {label: ProtoNet, options: {method: protonet}}
columns:
  shots: [5]
