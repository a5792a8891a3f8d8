version: 1
title: InCoPoN against black-box methods
published: {paper: incopon, table: 1}
note: >-
  InCoPoN alone is given part locations, of training and support images. MAML is transductive. It
  makes one update from four episodes, and only the paper budget gives it four times the episodes.
# Every row gets the augmentation of InCoPoN's paper.
options: {rotation: 15, backbone: conv4}
# A row as published keeps the crops of the rows that it is compared with. It is left out when the
# whole table takes a recipe.
rows:
  - {label: Baseline++, options: {method: baselinepp}}
  - {label: MatchingNet, options: {method: matchingnet}}
  - {label: MAML, options: {method: maml}}
  - {label: RelationNet, options: {method: relationnet}}
  - {label: MetaOptNet, options: {method: metaoptnet}}
  - {label: ProtoNet, options: {method: protonet}}
  - {label: InCoPoN, options: {method: incopon}}
  - label: InCoPoN as published
    published_as: InCoPoN
    options: {method: incopon, recipe: as-published, min_crop: 0.3}
    where: {recipe: auto}
columns:
  dataset: [cub]
  shots: [5, 1]
claims:
  - says: At 5 shots InCoPoN outperforms three baselines
    row: InCoPoN
    against: [ProtoNet, MAML, MatchingNet]
    where: {shots: 5}
  # The paper's own gaps are 1.0 and 1.6, which it calls slight.
  - says: At 5 shots InCoPoN is only slightly behind the best, taken as under 2 points
    row: InCoPoN
    against: [MetaOptNet, Baseline++]
    margin: 2
    where: {shots: 5}
