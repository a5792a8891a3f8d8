version: 1
options: {method: deepbdc, dataset: cub, rotation: 15, precision: bfloat16, sharpness: 0.15}
ranges:
  finetune_lr: [auto, 1e-3]
