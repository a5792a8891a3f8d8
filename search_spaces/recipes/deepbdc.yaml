version: 1
source: the scripts of Xie et al., 2022, for Meta DeepBDC (Fei-Long121/DeepBDC)
differs: >-
  photos are resized to a square before any crop, and tieredImageNet's pretraining has the second
  stage's weight decay
options:
  optimizer: nesterov
  weight_decay: 5e-4
  schedule: steps
  min_crop: 0.08
  dropblock_rate: 0
  batch_size: 64
  lr: 0.05
  bdc_dropout: 0.8
  pretrain_milestones: [0.588, 0.882]
  finetune_ratio: 1
  finetune_lr: 1e-4
  milestones: [0.4, 0.8]
full_length: {pretrain_epochs: 170, train_episodes: 60000, val_every: 600}
special_cases:
  - when: {test_shots: [1]}
    options: {shots: 1}
    full_length: {train_episodes: 100000, val_every: 1000}
  - when: {dataset: [tiered_imagenet]}
    options:
      bdc_channels: 256
      bdc_dropout: 0.6
      pretrain_milestones: [0.4, 0.7]
      finetune_lr: 5e-5
      milestones: [0.7]
    full_length: {pretrain_epochs: 100, train_episodes: 100000, val_every: 1000}
