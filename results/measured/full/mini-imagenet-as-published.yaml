version: 1
title: FewXAT as published, with its paper's controls, on all of miniImageNet
published: {paper: fewxat, table: 1}
note: >-
  Every stage is shortened alike, to 2,500 episodes with a cosine schedule, which is about 3 passes
  over the base images.
options:
  dataset: mini_imagenet
  backbone: conv4
  recipe: as-published
  queries: 5
  test_episodes: 2000
  train_episodes: 2500
  val_every: 500
  schedule: cosine
rows:
  - {label: FewXAT as published, published_as: FewXAT, options: {method: fewxat}}
  - {label: ProtoNet, options: {method: protonet}}
  - {label: Random patches, options: {method: random_patches}}
columns:
  shots: [5]
claims:
  - says: FewXAT is within 0.5 of the whole image, or better
    row: FewXAT as published
    against: ProtoNet
    margin: 0.5
  - {says: FewXAT beats random patches, row: FewXAT as published, against: Random patches}
