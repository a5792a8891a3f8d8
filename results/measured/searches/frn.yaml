version: 1
options: {method: frn, dataset: cub, rotation: 15, precision: bfloat16, sharpness: 15}
ranges:
  finetune_lr: [auto, 1e-3]
