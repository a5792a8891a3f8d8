version: 1
source: the configurations of Chen et al., 2021 (yinboc/few-shot-meta-baseline)
differs: both stages are augmented, and the pretraining's best weights are kept, not its last
options:
  queries: 15
  optimizer: sgd
  weight_decay: 5e-4
  schedule: steps
  min_crop: 0.08
  jitter: 0
  batch_size: 128
  lr: 0.1
  pretrain_milestones: [0.9]
  pretrain_lr_decay: 0.1
  finetune_ratio: 1
  finetune_lr: 1e-3
  head_lr_factor: 1
  lr_decay: 1
  meta_batch: 4
  sharpness: 10
full_length: {pretrain_epochs: 100, train_episodes: 16000, val_every: 800}
special_cases:
  - when: {test_shots: [1]}
    options: {shots: 1}
  - when: {dataset: [tiered_imagenet]}
    options: {batch_size: 512, pretrain_milestones: [0.333, 0.667]}
    full_length: {pretrain_epochs: 120, train_episodes: 800, val_every: 400}
