version: 1
title: InCoPoN beside ProtoNet and COMET on all of CUB, cropped to the bird
published: {paper: incopon, table: 1}
note: >-
  Every stage is shortened alike, to 2,000 episodes with a cosine schedule, which is about 17 passes
  over the base images. COMET is told the parts of every image, and InCoPoN as published those of
  support images. The joint locator reads no mark of any test image. The rows as published keep
  the paper's unscaled distances, which slow a short training.
options:
  dataset: cub_cropped
  backbone: conv4
  queries: 5
  test_episodes: 2000
  train_episodes: 2000
  val_every: 500
  schedule: cosine
  rotation: 15
  min_crop: 0.3
rows:
  - {label: ProtoNet, options: {method: protonet}}
  - {label: COMET as published, options: {method: comet, recipe: as-published}}
  - label: InCoPoN as published
    published_as: InCoPoN
    options: {method: incopon, recipe: as-published}
  - label: InCoPoN, tuned detectors
    options: {method: incopon, recipe: as-published, pool_concepts: "yes", detector_lr: 0.01}
  - {label: "InCoPoN, joint locator", options: {method: incopon, locator: joint, locator_weight: 10}}
columns:
  shots: [5]
claims:
  - {says: InCoPoN outperforms ProtoNet at 5 shots, row: InCoPoN as published, against: ProtoNet}
  - says: InCoPoN outperforms ProtoNet once its detectors are tuned
    row: InCoPoN, tuned detectors
    against: ProtoNet
  - says: The joint locator beats ProtoNet and the detectors (not a claim of the paper)
    row: InCoPoN, joint locator
    against: [ProtoNet, InCoPoN as published]
