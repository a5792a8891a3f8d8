version: 1
source: the commands of Ye et al., 2020, for ResNet-12, and their pretraining's defaults (Sha-Lab/FEAT)
differs: the episodes are augmented, as the pretraining is
options:
  queries: 15
  optimizer: nesterov
  weight_decay: 5e-4
  schedule: steps
  min_crop: 0.08
  batch_size: 16
  lr: 1e-3
  pretrain_milestones: [0.15, 0.3, 0.6]
  pretrain_lr_decay: 0.1
  finetune_ratio: 1
  finetune_lr: 2e-4
  milestones: [0.2, 0.4, 0.6, 0.8]
  lr_decay: 0.5
full_length: {pretrain_epochs: 500, train_episodes: 20000}
special_cases:
  - when: {test_shots: [1]}
    options: {shots: 1}
  - when: {dataset: [tiered_imagenet]}
    options: {sharpness: 0.03125, contrastive_sharpness: 0.015625, contrastive_weight: 0.1}
  - when: {dataset: [tiered_imagenet], test_shots: [1]}
    options: {sharpness: 0.015625, milestones: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}
