version: 1
title: Baselines since 2019, on ResNet-12
extends: modern-baselines
options:
  backbone: resnet12
  optimizer: sgd
  lr: 0.05
  weight_decay: 5e-4
  schedule: steps
  warmup: 0.02
  # FRN is pretrained too, as its authors do with this backbone on ImageNet.
  pretrain_ratio: 1
  finetune_ratio: 0.5
  # At all 640, a test on tieredImageNet would hold over 40 GB of DeepBDC's matrices.
  bdc_channels: 256
columns:
  dataset: [mini_imagenet, tiered_imagenet, cub]
  test_shots: [1, 5]
