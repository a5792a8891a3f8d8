version: 1
title: Ordinary classification with and without FewXAT
published: {paper: fewxat, table: 5}
note: The paper gives no class lists, split, image size or number of epochs, so these are ours.
options: {task: classification}
rows:
  - label: whole image (Conv-4)
    published_as: whole image
    options: {method: protonet, backbone: conv4}
  - label: FewXAT (Conv-4)
    published_as: FewXAT
    options: {method: fewxat, backbone: conv4}
  - label: whole image (ResNet-50)
    published_as: whole image
    options: {method: protonet, backbone: resnet50}
  - label: FewXAT (ResNet-50)
    published_as: FewXAT
    options: {method: fewxat, backbone: resnet50}
columns:
  dataset: [imagenet10, imagenet_dogs]
claims:
  - {says: FewXAT improves classification, row: FewXAT (Conv-4), against: whole image (Conv-4)}
  - {says: FewXAT improves classification, row: FewXAT (ResNet-50), against: whole image (ResNet-50)}
