# @package _global_
description: The schemes of three large models' tables
question: Do tiny models order positional schemes as large ones do?
answered_by: ranking

hydra:
  sweeper:
    params:
      task: needle
      scheme: alibi,kerple,fire,t5,rope,sinusoidal,nope,scaled_nope,sliding_window,swan,swan_unscaled,swan_windows_first,swan_global_first,swan_global_last
      seed: range(3)
