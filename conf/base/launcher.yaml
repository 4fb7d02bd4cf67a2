# Every launcher starts from these values.
kind: local
checkpoint_seconds: 60 # a run also saves one when it is stopped
stall_seconds: 60 # without progress, after which a run is named; it is not stopped
stack: 1 # seeds trained together as one model
cuda_graphs: false # replay each step as a CUDA graph
