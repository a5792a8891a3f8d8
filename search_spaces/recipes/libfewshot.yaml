version: 1
source: the configurations of LibFewShot's Table 2 (RL-VIG/LibFewShot)
differs: >-
  crops vary in size, and MAML, which has no such file, follows the library's default one
options:
  queries: 15
  # Its crops are 84 px of 96.
  min_crop: 0.77
  logit_scale: 1
  weight_decay: 5e-4
special_cases:
  - when: {method: [protonet, maml], test_shots: [1]}
    options: {shots: 1}
  - when: {method: [protonet], backbone: [conv4]}
    options: {optimizer: sgd, momentum: 0, lr: 1e-3, schedule: cosine}
    full_length: {train_episodes: 1000000, val_every: 10000}
  - when: {method: [protonet], backbone: [conv4], test_shots: [1]}
    options: {lr: 0.01, meta_batch: 2}
    full_length: {train_episodes: 500000, val_every: 5000}
  - when: {method: [protonet], backbone: [resnet12]}
    options:
      optimizer: adam
      lr: 1e-3
      schedule: steps
      milestones: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
      lr_decay: 0.5
    full_length: {train_episodes: 200000, val_every: 2000}
  - when: {method: [maml]}
    options: {lr: 1e-3, weight_decay: 0, meta_batch: 2, order: second, test_inner_steps: 10}
    full_length: {train_episodes: 200000, val_every: 2000}
  # Its batches hold as many images as an episode, which is 130 here and 128 there.
  - when: {method: [baselinepp]}
    options: {optimizer: sgd, lr: 0.01, schedule: cosine, queries: 21, cosine_scale: 2}
    full_length: {train_epochs: 100}
  - when: {method: [rfs]}
    options: {optimizer: sgd, lr: 0.1, schedule: cosine, batch_size: 128}
    full_length: {pretrain_epochs: 100}
  - when: {method: [rfs], backbone: [resnet12]}
    options: {lr: 0.05, schedule: steps, milestones: [0.6, 0.8], batch_size: 64}
