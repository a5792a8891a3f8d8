version: 1
source: the scripts of Wertheimer et al., 2021, for cropped CUB (Tsingularity/FRN)
differs: photos are resized to a square before any crop, and ProtoNet's scale is not learnt
options:
  ways: 20
  test_ways: 5
  val_ways: 5
  queries: 15
  optimizer: nesterov
  lr: 0.1
  weight_decay: 5e-4
  schedule: steps
  milestones: [0.5]
  min_crop: 0.08
  logit_scale: 0.000625
  pretrain_ratio: 0
  finetune_ratio: 1
  shrink_cells: auto
  sharpness: 1
full_length: {train_epochs: 800, val_every: 300}
special_cases:
  - when: {method: [protonet], test_shots: [1]}
    options: {ways: 30, shots: 1}
