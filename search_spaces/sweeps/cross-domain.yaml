version: 1
title: Trained on one data set and tested on another
extends: modern-baselines
columns:
  - {options: {dataset: mini_imagenet, test_dataset: cub, test_shots: 1}}
  - {options: {dataset: mini_imagenet, test_dataset: cub, test_shots: 5}}
  - {options: {dataset: cub, test_dataset: mini_imagenet, test_shots: 1}}
  - {options: {dataset: cub, test_dataset: mini_imagenet, test_shots: 5}}
