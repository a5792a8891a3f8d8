version: 1
title: FewXAT against the whole image and other patches
published: {paper: fewxat, table: 1}
note: Centre patches are an added control, which the paper does not have.
# A row as published keeps the crops of the rows that it is compared with. It is left out when the
# whole table takes a recipe.
rows:
  - label: ProtoNet (Conv-4)
    published_as: ProtoNet
    options: {method: protonet, backbone: conv4}
  - label: Random patches (Conv-4)
    published_as: Random patches
    options: {method: random_patches, backbone: conv4}
  - label: Centre patches (Conv-4)
    options: {method: centre_patches, backbone: conv4}
  - label: FewXAT (Conv-4)
    published_as: FewXAT
    options: {method: fewxat, backbone: conv4}
  - label: FewXAT as published (Conv-4)
    published_as: FewXAT
    options: {method: fewxat, backbone: conv4, recipe: as-published, min_crop: 0.3}
    where: {recipe: auto}
  - label: ProtoNet (ResNet-10)
    published_as: ProtoNet
    options: {method: protonet, backbone: resnet10}
  - label: Random patches (ResNet-10)
    published_as: Random patches
    options: {method: random_patches, backbone: resnet10}
  - label: Centre patches (ResNet-10)
    options: {method: centre_patches, backbone: resnet10}
  - label: FewXAT (ResNet-10)
    published_as: FewXAT
    options: {method: fewxat, backbone: resnet10}
  - label: FewXAT as published (ResNet-10)
    published_as: FewXAT
    options: {method: fewxat, backbone: resnet10, recipe: as-published, min_crop: 0.3}
    where: {recipe: auto}
columns:
  dataset: [mini_imagenet, cifar_fs, fc100, cub]
  shots: [5, 1]
claims:
  - says: FewXAT is within 0.5 of the whole image, or better
    row: FewXAT (Conv-4)
    against: ProtoNet (Conv-4)
    margin: 0.5
  - says: FewXAT is within 0.5 of the whole image, or better
    row: FewXAT (ResNet-10)
    against: ProtoNet (ResNet-10)
    margin: 0.5
  - says: FewXAT beats random patches
    row: FewXAT (Conv-4)
    against: Random patches (Conv-4)
  - says: FewXAT beats random patches
    row: FewXAT (ResNet-10)
    against: Random patches (ResNet-10)
  - says: FewXAT beats fixed patches (not a claim of the paper)
    row: FewXAT (Conv-4)
    against: Centre patches (Conv-4)
  - says: FewXAT beats fixed patches (not a claim of the paper)
    row: FewXAT (ResNet-10)
    against: Centre patches (ResNet-10)
  - says: FewXAT is within 0.5 of the whole image, or better
    row: FewXAT as published (Conv-4)
    against: ProtoNet (Conv-4)
    margin: 0.5
  - says: FewXAT beats random patches
    row: FewXAT as published (Conv-4)
    against: Random patches (Conv-4)
  - says: FewXAT is within 0.5 of the whole image, or better
    row: FewXAT as published (ResNet-10)
    against: ProtoNet (ResNet-10)
    margin: 0.5
  - says: FewXAT beats random patches
    row: FewXAT as published (ResNet-10)
    against: Random patches (ResNet-10)
