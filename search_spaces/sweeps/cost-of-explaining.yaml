version: 1
title: What explaining costs, for each classifier
note: >-
  Named parts are InCoPoN's joint locator, which alone is given part locations, of its training
  images. In the rows of Meta-Baseline it starts from the same pretraining.
measure: explanations
# Every row gets the augmentation of InCoPoN's paper.
options: {backbone: conv4, rotation: 15}
rows:
  - {label: "ProtoNet, whole image", options: {method: protonet}}
  - {label: "ProtoNet, our patches", options: {method: fewxat}}
  - {label: "ProtoNet, centre patches", options: {method: centre_patches}}
  - {label: "ProtoNet, named parts", options: {method: incopon, locator: joint}}
  - {label: "Meta-Baseline, whole image", options: {method: meta_baseline}}
  - {label: "Meta-Baseline, our patches", options: {method: meta_baseline, patches: fewxat}}
  - label: Meta-Baseline, centre patches
    options: {method: meta_baseline, patches: centre_patches}
  - label: Meta-Baseline, named parts
    options: {method: incopon, locator: joint, pretrain_ratio: 1}
  - {label: "Taught, whole image", options: {method: meta_baseline, teacher: yes}}
  - {label: "Taught, our patches", options: {method: meta_baseline, patches: fewxat, teacher: yes}}
  - label: Taught, centre patches
    options: {method: meta_baseline, patches: centre_patches, teacher: yes}
columns:
  dataset: [cub]
claims:
  - says: Our patches are within 1 point of the whole image, or better
    row: Meta-Baseline, our patches
    against: Meta-Baseline, whole image
    margin: 1
  - says: Our patches beat centre patches
    row: Meta-Baseline, our patches
    against: Meta-Baseline, centre patches
  - says: Named parts beat the whole image
    row: Meta-Baseline, named parts
    against: Meta-Baseline, whole image
