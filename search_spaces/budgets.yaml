# An option reaches only the methods that have it. A special case applies where all of `when` holds.
# `method` is for a trial that names none.

demo:
  seeds: 1
  method: protonet
  dataset: synthetic
  test_dataset: synthetic_dusk
  options:
    image_size: 48
    width: 16
    queries: 5
    train_episodes: 300
    val_every: 100
    val_episodes: 100
    epochs: 8
    batch_size: 32
    lr: 3e-3
    min_crop: 0.7
    adapt_steps: 50
    adapt_lr: 2e-3

quick:
  seeds: 1
  method: protonet
  options:
    queries: 5
    train_episodes: 1200
    val_every: 200
    val_episodes: 300
    epochs: 10
    # In their full forms, MatchingNet and MAML take hours on a CPU core.
    context_size: 128
    order: first
    # A tenth of TIM's steps, each ten times as long.
    adapt_steps: 100
    adapt_lr: 1e-3
  special_cases:
    # Each of its validation episodes costs as much as a training episode.
    - when: {method: [maml]}
      options: {val_episodes: 50, val_every: 400}
    # The winners of results/measured/searches, where they are not the options' defaults.
    - when: {method: [incopon], backbone: [conv4]}
      options: {locator_weight: 10, detector_lr: 0.01}
    - when: {method: [baselinepp, matchingnet], backbone: [conv4]}
      options: {cosine_scale: 10}
    - when: {method: [metaoptnet], backbone: [conv4]}
      options: {svm_c: 1}
    # This sharpness gives the pretrained encoder about its least loss on validation episodes.
    - when: {method: [meta_baseline], backbone: [conv4]}
      options: {sharpness: 20}
    # From scratch, FRN learns too slowly for so few episodes.
    - when: {method: [frn], backbone: [conv4]}
      options: {pretrain_ratio: 1, finetune_ratio: 0.5, shrink_cells: yes, sharpness: 64}
    # On the other data sets, it validates no better than the default.
    - when: {method: [centre_patches], backbone: [conv4], dataset: [cub]}
      options: {logit_scale: 0.005}
    - when: {method: [protonet], patches: [centre_patches], backbone: [conv4], dataset: [cub]}
      options: {logit_scale: 0.005}

paper:
  seeds: 3
  full_length: yes
  method: protonet
  options:
    queries: 16
    train_episodes: 40000
    val_every: 400
    val_episodes: 600
    epochs: 100
  special_cases:
    - when: {shots: [1]}
      options: {train_episodes: 60000}
    # MAML makes one update from four episodes. This gives it as many updates as the others.
    - when: {method: [maml]}
      options: {train_episodes: 160000, val_every: 1600}
    - when: {method: [maml], shots: [1]}
      options: {train_episodes: 240000}
