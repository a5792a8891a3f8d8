version: 1
source: the scripts of Wertheimer et al., 2021, for ResNet-12 on ImageNet (Tsingularity/FRN)
differs: photos are resized to a square before any crop, and tieredImageNet's crops are not padded
options:
  ways: 20
  test_ways: 5
  val_ways: 5
  queries: 15
  optimizer: nesterov
  weight_decay: 5e-4
  schedule: steps
  min_crop: 0.08
  dropblock_rate: 0
  batch_size: 128
  lr: 0.1
  pretrain_ratio: 1
  pretrain_milestones: [0.571, 0.857]
  finetune_ratio: 1
  finetune_lr: 1e-3
  milestones: [0.467, 0.8]
full_length: {pretrain_epochs: 350, train_epochs: 150, val_every: 1000}
special_cases:
  - when: {dataset: [tiered_imagenet]}
    options:
      view: whole
      min_crop: 0.8
      pretrain_milestones: [0.333, 0.667]
      milestones: [0.5, 0.833]
    full_length: {pretrain_epochs: 90, train_epochs: 60, val_every: 5000}
