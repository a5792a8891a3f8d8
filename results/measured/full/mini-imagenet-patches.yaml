version: 1
title: Meta-Baseline on patches, with a teacher, on all of miniImageNet
note: >-
  Every classifier is shortened alike, to 10 passes of pretraining over the base images and then
  1,200 episodes, each with a cosine schedule. The whole image's pretraining teaches the other two.
  Our agent trains for 1,200 episodes first.
options:
  dataset: mini_imagenet
  backbone: conv4
  method: meta_baseline
  queries: 5
  test_episodes: 2000
  train_episodes: 1200
  pretrain_ratio: 5
  finetune_ratio: 1
  val_every: 1200
  lr: 2e-3
  schedule: cosine
  sharpness: 20
  view: whole
  min_crop: 0.8
  jitter: 0
rows:
  - {label: Whole image}
  - {label: Our patches, options: {patches: fewxat, teacher: yes}}
  - {label: Centre patches, options: {patches: centre_patches, teacher: yes}}
columns:
  shots: [5]
claims:
  - says: Our patches are within 1 point of the whole image, or better
    row: Our patches
    against: Whole image
    margin: 1
  - {says: Our patches beat centre patches, row: Our patches, against: Centre patches}
