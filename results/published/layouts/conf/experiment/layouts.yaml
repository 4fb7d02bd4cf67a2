# @package _global_
description: Four released models' layouts, on facts in text
answered_by: ranking

hydra:
  sweeper:
    params:
      scheme: smollm3,gemma3,llama4,qwen3_next
      task: needle
      seed: range(3)
