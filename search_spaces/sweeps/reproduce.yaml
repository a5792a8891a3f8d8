version: 1
title: Our baselines beside their published figures
note: The gap is our accuracy less the published one.
gaps: yes
rows:
  - label: ProtoNet, Conv-4, miniImageNet
    published: {paper: libfewshot, table: README}
    published_as: ProtoNet
    options: {method: protonet, backbone: conv4, dataset: mini_imagenet, recipe: libfewshot}
  - label: Baseline++, Conv-4, miniImageNet
    published: {paper: libfewshot, table: README}
    published_as: Baseline++
    options: {method: baselinepp, backbone: conv4, dataset: mini_imagenet, recipe: libfewshot}
  - label: RFS, Conv-4, miniImageNet
    published: {paper: libfewshot, table: README}
    published_as: RFS
    options: {method: rfs, backbone: conv4, dataset: mini_imagenet, recipe: libfewshot}
  - label: MAML, Conv-4, miniImageNet
    published: {paper: libfewshot, table: README}
    published_as: MAML
    options: {method: maml, backbone: conv4, dataset: mini_imagenet, recipe: libfewshot}
  - label: ProtoNet, Conv-4, cropped CUB
    published: {paper: frn, table: 3}
    published_as: ProtoNet
    options: {method: protonet, backbone: conv4, dataset: cub_cropped_frn, recipe: frn-cub}
  - label: FRN, Conv-4, cropped CUB
    published: {paper: frn, table: 3}
    published_as: FRN
    options: {method: frn, backbone: conv4, dataset: cub_cropped_frn, recipe: frn-cub}
  - label: ProtoNet, Conv-4, CIFAR-FS
    published: {paper: bertinetto, table: as quoted by others}
    published_as: ProtoNet
    options: {method: protonet, backbone: conv4, dataset: cifar_fs, recipe: chen}
  - label: ProtoNet, Conv-4, FC100
    published: {paper: metaoptnet, table: as quoted by others}
    published_as: ProtoNet
    options: {method: protonet, backbone: conv4, dataset: fc100, recipe: chen}
  - label: ProtoNet, ResNet-12, miniImageNet
    published: {paper: libfewshot, table: README}
    published_as: ProtoNet
    options: {method: protonet, backbone: resnet12, dataset: mini_imagenet, recipe: libfewshot}
  - label: RFS, ResNet-12, miniImageNet
    published: {paper: libfewshot, table: README}
    published_as: RFS
    options: {method: rfs, backbone: resnet12, dataset: mini_imagenet, recipe: libfewshot}
  - label: Meta-Baseline, narrow ResNet-12, miniImageNet
    published: {paper: meta_baseline, table: README}
    published_as: Meta-Baseline
    options: {method: meta_baseline, backbone: resnet12_narrow, dataset: mini_imagenet, recipe: meta-baseline}
  - label: FEAT, ResNet-12, miniImageNet
    published: {paper: feat, table: README}
    published_as: FEAT
    options: {method: feat, backbone: resnet12, dataset: mini_imagenet, recipe: feat}
  - label: FRN, ResNet-12, miniImageNet
    published: {paper: frn, table: 7}
    published_as: FRN
    options: {method: frn, backbone: resnet12, dataset: mini_imagenet, recipe: frn-imagenet}
  - label: DeepBDC, ResNet-12, miniImageNet
    published: {paper: deepbdc, table: README}
    published_as: DeepBDC
    options: {method: deepbdc, backbone: resnet12, dataset: mini_imagenet, recipe: deepbdc}
  - label: Meta-Baseline, narrow ResNet-12, tieredImageNet
    published: {paper: meta_baseline, table: README}
    published_as: Meta-Baseline
    options: {method: meta_baseline, backbone: resnet12_narrow, dataset: tiered_imagenet, recipe: meta-baseline}
  - label: FEAT, ResNet-12, tieredImageNet
    published: {paper: feat, table: README}
    published_as: FEAT
    options: {method: feat, backbone: resnet12, dataset: tiered_imagenet, recipe: feat}
  - label: FRN, ResNet-12, tieredImageNet
    published: {paper: frn, table: 7}
    published_as: FRN
    options: {method: frn, backbone: resnet12, dataset: tiered_imagenet, recipe: frn-imagenet}
  - label: DeepBDC, ResNet-12, tieredImageNet
    published: {paper: deepbdc, table: README}
    published_as: DeepBDC
    options: {method: deepbdc, backbone: resnet12, dataset: tiered_imagenet, recipe: deepbdc}
columns:
  test_shots: [1, 5]
