version: 1
title: Baselines since 2019, beside ProtoNet and the explainable methods
note: >-
  Each row trains once on a data set, and is tested at every number of shots. SimpleShot, RFS and TIM
  score one pretrained encoder. A method that is pretrained and then trained on episodes trains
  longer than the rest. InCoPoN alone is given part locations, of its training images.
# Every row gets the augmentation of InCoPoN's paper.
options: {rotation: 15}
rows:
  - {label: ProtoNet, options: {method: protonet}}
  - {label: SimpleShot, options: {method: simpleshot}}
  - {label: RFS, options: {method: rfs}}
  - {label: Meta-Baseline, options: {method: meta_baseline}}
  - {label: FEAT, options: {method: feat}}
  - {label: FRN, options: {method: frn}}
  - {label: DeepBDC, options: {method: deepbdc}}
  - {label: TIM, options: {method: tim}}
  - {label: FewXAT, options: {method: fewxat}}
  - label: InCoPoN, joint locator
    options: {method: incopon, locator: joint}
    where: {dataset: cub}
columns:
  dataset: [mini_imagenet, cub]
  test_shots: [1, 5, 10]
