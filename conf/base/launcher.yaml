# Every launcher starts from these values.
kind: local
checkpoint_seconds: 60
stack: 1 # seeds trained together as one model
cuda_graphs: false # replay each step as a CUDA graph
