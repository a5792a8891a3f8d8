version: 1
options: {method: meta_baseline, dataset: cub, rotation: 15, precision: bfloat16, sharpness: 20}
ranges:
  finetune_lr: [auto, 1e-3]
