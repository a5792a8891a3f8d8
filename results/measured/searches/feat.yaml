version: 1
options: {method: feat, dataset: cub, rotation: 15, precision: bfloat16, sharpness: 0.005}
ranges:
  finetune_lr: [auto, 1e-3]
