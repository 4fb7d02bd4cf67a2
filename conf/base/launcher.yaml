# Every launcher starts from these values.
kind: local
checkpoint_seconds: 60
stack: 1 # seeds trained together as one model
cuda_graphs: false # for stacked seeds
