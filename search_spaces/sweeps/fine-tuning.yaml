version: 1
title: Fine-tuning DINOv2-S, beside the frozen encoder
note: >-
  Every row is ProtoNet. The encoder sees 84 px where it was made for 224 or more, which keeps it
  from its ceiling and the table within a CPU's reach, so a gain may be partly one of adapting to
  small images.
options:
  method: protonet
  backbone: timm:vit_small_patch14_reg4_dinov2.lvd142m
  dataset: cub
  image_size: 84
  shots: 1
  queries: 3
  train_episodes: 100
  val_every: 50
  warmup: 0.1
  schedule: cosine
# Of two rates each, the adapter and the last blocks have the one that validated better.
rows:
  - {label: frozen, options: {adapter_width: 0}}
  - {label: "frozen, with an adapter", options: {adapter_width: 64, lr: 3e-3}}
  - {label: last 4 blocks, options: {adapter_width: 0, unfrozen_blocks: 4, unfrozen_lr: 5e-5}}
  - {label: whole encoder, options: {adapter_width: 0, unfrozen_blocks: all}}
columns:
  test_shots: [1, 5]
claims:
  - {says: Fine-tuning the last blocks helps, row: last 4 blocks, against: frozen}
  - {says: Fine-tuning the whole encoder helps, row: whole encoder, against: frozen}
