version: 1
title: Methods on a pretrained encoder, for a few hundred photos
note: >-
  The encoder is frozen, and small adapters train on top of it. InCoPoN reads no marks of any test
  image, as on new photos; COMET reads all that there are.
options:
  backbone: timm:resnet18.a1_in1k
  image_size: 224
  train_episodes: 200
  val_every: 50
rows:
  - {label: frozen encoder alone, options: {method: protonet, adapter_width: 0}}
  - {label: ProtoNet, options: {method: protonet}}
  - {label: InCoPoN, options: {method: incopon, support_parts: detected}}
  - {label: "InCoPoN, joint locator", options: {method: incopon, locator: joint}}
  - {label: COMET, options: {method: comet}}
columns:
  dataset: [cub]
claims:
  - {says: Training on your classes helps, row: ProtoNet, against: frozen encoder alone}
  - says: Explanations cost under 2 points
    row: InCoPoN, joint locator
    against: frozen encoder alone
    margin: 2
